"""The recorded curves of a request, as `replay.curves` gives them."""

from collections.abc import Mapping, Sequence

import duckdb
import polars as pl

from warehouse.errors import ReplayError
from warehouse.keys import KEY, PHASES, fold_number

from ..checkpoints.opening import opened
from ..engine.frames import legend
from ..engine.study import Study, among
from ..request import Request
from ..sql_text import literal

_ORDER = ("task", "language", "seed", "phase", "config", "epoch")


def curves(request: Request, wanted: Mapping[str, Sequence[str | int]]) -> pl.DataFrame:
    """`wanted` lists the values to keep of some of a run's labels. An empty list keeps all."""
    if unknown := [phase for phase in wanted["phase"] if phase not in PHASES and not fold_number(str(phase))]:
        raise ReplayError(f"The phase is {' or '.join(PHASES)}, not {unknown[0]!r}. Folds are fold1 and on.")
    wanted = {**wanted, "language": request.languages}
    with opened(request) as (db, found):
        frame = pl.concat(_read(db, part, languages) for study in found for part, languages in study.parts())
    for name, kept in wanted.items():
        frame = frame.filter(pl.col(name).is_in(kept)) if kept else frame
    for name, kept in wanted.items():
        if missing := [value for value in kept if value not in frame[name]]:
            raise ReplayError(
                f"There is no curve of {name} {missing[0]!r} among those asked for. "
                '`replay.sql("FROM runs")` lists the runs.'
            )
    return frame.sort(_ORDER)


def _read(db: duckdb.DuckDBPyConnection, study: Study, languages: list[str] | None) -> pl.DataFrame:
    """As in a pick, dev scores never appear under the name `test`."""
    dev = (study.reported if study.dev_only else study.selected).condition
    test = "false" if study.dev_only else study.reported.condition
    names = among(languages or study.request.languages)
    rows = db.sql(
        f"""SELECT {KEY}, epoch,
                   any_value(value) FILTER ({dev}) AS dev,
                   any_value(value) FILTER ({test}) AS test,
                   status = 'complete' AS finished
            FROM score_values JOIN run_index USING (run_id)
            WHERE task = {literal(study.task)} AND (({dev}) OR ({test})) AND {names}
            GROUP BY ALL"""
    )
    return pl.DataFrame(rows).with_columns(**legend(study))
