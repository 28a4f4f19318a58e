"""Running a user's query so that it changes nothing."""

import re

import duckdb
import polars as pl

from warehouse.errors import ReplayError

from .. import sql_text
from ..policies import sandbox

# Polars has no such types, or would show them as raw bytes.
_AS_TEXT = re.compile(r"\b(BIGNUM|BIT|BLOB|GEOMETRY|INTERVAL|TIME WITH TIME ZONE|UNION|VARIANT)\b")
_WRITING = {"copy", "create", "delete", "insert", "merge", "update"}
# Table functions that write files, or run SQL that is given as text and so cannot be checked.
_WITH_EFFECTS = re.compile(
    r"""\b(enable_logging|enable_profiling|json_execute_serialized_sql|query)"?\s*\(""", re.IGNORECASE
)


def run(db: duckdb.DuckDBPyConnection, query: str) -> pl.DataFrame:
    try:
        if not db.extract_statements(query):
            raise ReplayError("The query is empty. Try: SELECT * FROM runs")
        if not _only_reads(db, query):
            raise ReplayError(
                "Only one query that reads is allowed here, such as SELECT, PIVOT, DESCRIBE or SUMMARIZE. "
                "To save its result, add --format csv and redirect the output."
            )
        result = db.sql(query)
        listed = (f"#{at}{_cast(str(kind))} AS c{at}" for at, kind in enumerate(result.types, start=1))
        frame = pl.DataFrame(result.project(", ".join(listed)))
        frame.columns = _distinct(result.columns)
        return frame
    except duckdb.CatalogException as error:
        raise ReplayError(
            f"{error}\nThe views are runs, scores, checkpoints, predictions and outcomes."
        ) from None
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        raise ReplayError(str(error)) from None


def _only_reads(db: duckdb.DuckDBPyConnection, query: str) -> bool:
    """A read-only connection still writes other files, through COPY, EXPORT or ATTACH."""
    statements = db.extract_statements(query)
    if len(statements) != 1 or _WITH_EFFECTS.search(sql_text.code_only(query)):
        return False
    if statements[0].type.name == "MULTI":
        # A PIVOT that must first find its columns has no syntax tree to check.
        words = [word.lower() for word in sql_text.find(query, "word")]
        return words[0] in ("from", "pivot", "select", "with") and not _WRITING.intersection(words)
    return sandbox.is_one_query(sandbox.syntax_tree(db, query))


def _cast(kind: str) -> str:
    if kind in ("HUGEINT", "UHUGEINT"):
        return "::DECIMAL(38, 0)"
    return "::VARCHAR" if _AS_TEXT.search(kind) else ""


def _distinct(names: list[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        while name in taken:
            name += "_"
        taken.append(name)
    return taken
