"""The append-only files that runs and tasks are recorded in. Nothing here opens DuckDB."""
