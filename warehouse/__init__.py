"""The DuckDB warehouse: schema, recorder, checkpoint store and log importers."""
