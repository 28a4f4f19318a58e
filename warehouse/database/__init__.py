"""DuckDB as an index of the stored files: its schema, its one writer, and its migrations."""
