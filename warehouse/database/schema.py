"""The tables, and the format that a database has."""

import duckdb

from ..errors import ReplayError
from ..storage.layout import require_known_format

# Pinned, so that a newer DuckDB writes a file that the oldest one we support still opens.
STORAGE_VERSION = "v2.0.0"


def stored_version(db: duckdb.DuckDBPyConnection) -> int:
    """The database's format: 0 if it is empty. Refuses a newer format, and a file that is not ours."""
    try:
        [(version,)] = db.execute("SELECT version FROM format").fetchall()
    except (duckdb.CatalogException, duckdb.BinderException):
        if db.execute("SELECT 1 FROM duckdb_tables() WHERE NOT temporary").fetchall():
            raise ReplayError(
                "That warehouse.duckdb was not made by replay. Choose another folder."
            ) from None
        return 0
    require_known_format(version)
    return int(version)
