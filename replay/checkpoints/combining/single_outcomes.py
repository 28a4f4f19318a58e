"""Outcomes for single checkpoints that were recorded without, so that they can be paired with averages."""

import time
from collections.abc import Iterable

from warehouse.database.opening import reading
from warehouse.keys import KEY, RunKey

from ...engine.combination import SINGLE, Combination
from ...engine.finding import studies
from ...engine.study import among
from ...request import Request
from .dispatch import Dispatcher
from .scoring import Job
from .sources import saved_names

# Runs for which the user's function gave outcomes, each with the epochs that have their own.
_RUNS = f"""
SELECT {KEY}, (SELECT list(epoch) FROM outcome_bits o WHERE o.run_id = r.run_id AND split = $split),
       list(epochs[1]) FILTER (method = '{SINGLE}')
FROM run_index r JOIN combinations USING (run_id) JOIN combination_outcomes USING (run_id, digest)
WHERE task = $task AND split = $split AND origin <> 'sweep' AND method <> 'vote' AND {{languages}}
GROUP BY r.run_id, {KEY}"""


def add(request: Request, picked: Iterable[tuple[RunKey, int]], dispatcher: Dispatcher, again: bool) -> None:
    """One whose weights are gone stays without."""
    jobs, picked = [], set(picked)
    with reading(request.warehouse) as db:
        for study in studies(db, request):
            for part, languages in study.parts():
                values = {"task": study.task, "split": part.reported.split}
                rows = db.execute(_RUNS.replace("{languages}", among(languages)), values).fetchall()
                names = saved_names(db, study.task) if rows else {}
                for *labels, recorded, scored in rows if part.reported.is_accuracy else ():
                    key, known = RunKey(*labels), {*(recorded or ()), *(() if again else scored or ())}
                    job = Job(request.warehouse, key, SINGLE, False, {key: names[key]})
                    job.corrected_at = time.time() if again else None
                    for epoch in sorted({epoch for run, epoch in picked if run == key} - known):
                        job.add(Combination(SINGLE, (epoch,), (1.0,)), *part.reported)
                    jobs += [job] * bool(job.wanted)
    if jobs:
        list(dispatcher.run(jobs))
