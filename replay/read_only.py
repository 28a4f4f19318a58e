"""Running a user's query so that it can change nothing."""

import duckdb
import polars as pl

from warehouse.errors import ReplayError

# Polars has no such types, or would show them as raw bytes.
_AS_TEXT = ("BIGNUM", "BIT", "INTERVAL", "TIME WITH TIME ZONE", "UNION", "VARIANT", "GEOMETRY")
# Some table functions change settings, write logs to files, or run SQL given as text.
_WITH_EFFECTS = (
    "checkpoint", "disable_", "enable_", "force_checkpoint", "json_execute_serialized_sql", "truncate_duckdb_logs",
    "write_log",
)  # fmt: skip


def run(db: duckdb.DuckDBPyConnection, query: str) -> pl.DataFrame:
    try:
        statements = db.extract_statements(query)
        if not statements:
            raise ReplayError("The query is empty. Try: SELECT * FROM runs")
        if not _only_reads(db, statements, query):
            raise ReplayError(
                "Only one query that reads is allowed here, such as SELECT, DESCRIBE or SUMMARIZE. "
                "To save its result, add --format csv and redirect the output."
            )
        result = db.sql(query)
        kinds = [str(kind) for kind in result.types]
        listed = ", ".join(f"#{at}{_cast(kind)} AS c{at}" for at, kind in enumerate(kinds, start=1))
        frame = pl.DataFrame(result.project(listed))
        frame.columns = _distinct(result.columns)
        return frame
    except duckdb.CatalogException as error:
        raise ReplayError(f"{error}\nThe views are runs, scores, checkpoints and predictions.") from None
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        raise ReplayError(str(error)) from None


def _only_reads(db: duckdb.DuckDBPyConnection, statements: list[duckdb.Statement], query: str) -> bool:
    from .sql_text import find

    words = [word.lower() for word in find(query, "word", "quoted")]
    effects = db.execute(
        "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type = 'table'"
    )
    if {name for (name,) in effects.fetchall() if name.startswith(_WITH_EFFECTS)} & set(words) - {
        "checkpoint"
    }:
        return False
    if len(statements) != 1:
        return False
    kind = statements[0].type
    if kind == duckdb.StatementType.SELECT:
        return True
    # A PIVOT without a list of values is several statements inside.
    return (
        kind.name == "MULTI" and words[0] in ("pivot", "with", "select", "from") and not _WRITING & set(words)
    )


_WRITING = {"copy", "create", "delete", "insert", "merge", "update"}


def _cast(kind: str) -> str:
    if kind in ("HUGEINT", "UHUGEINT"):
        return "::DECIMAL(38, 0)"
    return "::VARCHAR" if kind == "BLOB" or kind.startswith(_AS_TEXT) else ""


def _distinct(names: list[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        while name in taken:
            name += "_"
        taken.append(name)
    return taken
