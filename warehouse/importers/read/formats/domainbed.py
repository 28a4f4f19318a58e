"""DomainBed's `results.jsonl`, with the scores that its three methods of model selection read.

A run trains on the `in` part of every domain but its `test_envs`, and scores both parts of them all. One that
holds out two domains gives no result: it validates, on either of the two, the run that holds out the other.
"""

from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from ....errors import ReplayError
from ..log_file import Format, LogFile, Together
from ..table import Record, Table

_DOMAINS = {
    "ColoredMNIST": "+90% +80% -90%",
    "DomainNet": "clip info paint quick real sketch",
    "OfficeHome": "A C P R",
    "PACS": "A C P S",
    "RotatedMNIST": "0 15 30 45 60 75",
    "TerraIncognita": "L100 L38 L43 L46",
    "VLCS": "C L S V",
}


class _Job(NamedTuple):
    algorithm: str
    dataset: str
    trial_seed: int
    hparams_seed: int
    test_envs: frozenset[int]


class _Results(NamedTuple):
    file: LogFile
    records: list[Record]
    by_step: dict[int, Any]


def recognises(file: LogFile) -> bool:
    if file.vocabulary.maps("env"):
        return False  # The user has said what its columns are.
    return file.first_text.startswith("{") and all(
        f'"{name}"' in file.first_text for name in ("args", "test_envs", "hparams_seed", "trial_seed")
    )


def read(files: list[LogFile]) -> Iterator[Table]:
    jobs: dict[_Job, _Results] = {}
    for file in files:
        with file.reading():
            records = list(file.json_lines())
        if not records:
            continue
        named = {_job(file, *record) for record in records}
        if len(named) > 1:
            raise ReplayError(f"{file.path} holds {len(named)} DomainBed runs. Give each its own file.")
        if (job := named.pop()) in jobs:
            raise ReplayError(
                f"{jobs[job].file.path} and {file.path} have the same algorithm, dataset, seeds and held-out "
                "domains. Import each sweep by itself, under its own --task."
            )
        jobs[job] = _Results(file, records, {record["step"]: record for _, record in records})
    if not (tested := [job for job in jobs if len(job.test_envs) == 1]):
        raise ReplayError(
            f"{files[0].path} is of no DomainBed run that holds out exactly one domain, and only those "
            "give a result. Import the whole sweep's folder."
        )
    validated = {job: _table(job, jobs) for job in tested}
    lacking = [table for table, is_whole in validated.values() if not is_whole]
    if lacking and len(tested) < len(jobs):
        first = next(file for file in files if file.path == lacking[0].path)
        first.warn(
            f"and others ({len(lacking)} in all) have no cross_domain score at some steps, because "
            "runs that hold out two domains are missing or unfinished."
        )
    return (table for table, _ in validated.values())


def _job(file: LogFile, line: int, record: Any) -> _Job:
    try:
        args = record["args"]
        job = _Job(
            str(args["algorithm"]),
            str(args["dataset"]),
            int(args["trial_seed"]),
            int(args["hparams_seed"]),
            frozenset(map(int, args["test_envs"])),
        )
        for domain in {*_domains(record), *job.test_envs}:
            float(record[f"env{domain}_in_acc"] + record[f"env{domain}_out_acc"] + record["step"])
    except KeyError as missing:
        raise file.error(line, f"this DomainBed record lacks {missing}.") from None
    except (TypeError, ValueError):
        raise file.error(line, "this DomainBed record has something else where a number belongs.") from None
    return job


def _domains(record: Any) -> list[int]:
    return list(takewhile(lambda domain: f"env{domain}_out_acc" in record, count()))


def _table(job: _Job, jobs: dict[_Job, _Results]) -> tuple[Table, bool]:
    """The run, and whether every step has its cross-validation score."""
    file, records, _ = jobs[job]
    [target], rows = job.test_envs, []
    domains = _domains(records[0][1])
    names = _DOMAINS.get(job.dataset, "").split()
    labels = {
        "task": f"{job.algorithm}-{job.dataset}",
        # Datasets share letters, and systems are ranked on the languages that they share.
        "language": f"{job.dataset}-{names[target] if len(names) == len(domains) else f'env{target}'}",
        "seed": job.trial_seed,
        "config": job.hparams_seed,
    }
    pairs = {
        other: jobs.get(job._replace(test_envs=job.test_envs | {other}))
        for other in domains
        if other != target
    }
    is_whole = True
    for line, record in records:
        step = record["step"]
        scores = {
            ("dev", "accuracy"): np.mean([record.get(f"env{other}_out_acc", np.nan) for other in pairs]),
            ("test", "accuracy"): record[f"env{target}_in_acc"],
            ("target_dev", "accuracy"): record[f"env{target}_out_acc"],
            ("train", "loss"): record.get("loss"),
        }
        left_out = [
            pair.by_step[step][f"env{other}_in_acc"]
            for other, pair in pairs.items()
            if pair and step in pair.by_step
        ]
        if len(left_out) == len(pairs):
            scores["cross_domain", "accuracy"] = np.mean(left_out)
        else:
            is_whole = False
        saved = file.path.absolute().with_name(f"model_step{step}.pkl")
        place = labels | {"step": step, "checkpoint": saved if saved.is_file() else None}
        rows += [
            (line, place | {"split": split, "metric": metric, "value": value})
            for (split, metric), value in scores.items()
        ]
    values = records[0][1].get("hparams")
    hyperparameters = values if isinstance(values, dict) else None
    return Table.of_records(file.path, "DomainBed", rows, hyperparameters=hyperparameters), is_whole


FORMAT = Format(("results.jsonl",), recognises, Together(read))
