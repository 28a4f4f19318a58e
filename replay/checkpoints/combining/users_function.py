"""Scoring with the function that a user gave `replay.score`, once it has given back recorded scores."""

import hashlib
import math
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from warehouse.database.opening import reading
from warehouse.directions import known_direction
from warehouse.errors import NoWeights, ReplayError
from warehouse.keys import IS_KEY, RunKey
from warehouse.recording.values import checked_outcomes, checked_scores

from ...engine.combination import Combination
from .adapters import shape_but_rank
from .averaging import Weights, average
from .model_folder import contents, model_files
from .sources import RunWeights
from .torch_loads import watching_loads
from .trainer_function import TrainerFunction

# Scores within this share of each other may differ by a device's rounding, or by one example that tips over.
_NOISE = 0.02
_LOSS_NOISE = 0.002
_HOW_TO_LOAD = (
    "Load every tensor, as `from_pretrained(weights.folder)` does and `strict=False` may not, and score this "
    "run's data as its training did"
)


class GivenWeights(Weights):
    """Arrays by name. `folder` has them as a model's files, and `epochs` says which checkpoints they mix."""

    def __init__(self, weights: Weights, combination: Combination, names: Mapping[int, str], at: Path):
        # Copies, since `torch.from_numpy` shares memory, and a model may then write to its buffers. Torch
        # cannot take NumPy's bfloat16, and float32 holds every such number exactly.
        super().__init__(
            (name, array.astype(np.float32 if array.dtype == ml_dtypes.bfloat16 else array.dtype))
            for name, array in weights.items()
        )
        self.epochs, self._model, self._at = combination.epochs, (weights, combination.numbered, names), at

    @cached_property
    def folder(self) -> str:
        """Written when it is first asked for, and deleted when the function returns."""
        for name, file in model_files(*self._model).items():
            (self._at / name).parent.mkdir(parents=True, exist_ok=True)
            (self._at / name).write_bytes(contents(file))
        return str(self._at)


ScoringFunction = Callable[[GivenWeights, str, RunKey], Mapping[str, Any]]
Judgement = tuple[dict[str, float], list[bool]]  # a split's metrics, and its outcomes if they are known


class _Pair(NamedTuple):
    """The checkpoints with the lowest and the highest recorded score. A run may have only one."""

    split: str
    metric: str
    recorded: dict[int, float]  # the later first

    @property
    def differs_clearly(self) -> bool:
        return not _close(min(self.recorded.values()), max(self.recorded.values()))

    def is_nearest(self, epoch: int, value: float) -> bool:
        others = (score for other, score in self.recorded.items() if other != epoch)
        return all(abs(value - self.recorded[epoch]) < abs(value - score) for score in others)


class _Trial(NamedTuple):
    scores: dict[str, float]
    skipped: dict[str, int]  # the tensors that torch passed over, with their checksums
    loaded: bool  # whether it was seen to take the weights


@dataclass
class UsersJudge:
    function: ScoringFunction
    root: Path
    key: RunKey
    source: RunWeights
    saved: Callable[[Combination], Mapping[int, str]]  # the members that are the user's files
    metrics: Mapping[str, set[str]]  # split -> those that its scores must have
    scratch: Path  # a folder that lasts as long as one call of `replay.score`
    _trials: dict[tuple[int | str, str], _Trial] = field(default_factory=dict)
    _readable: dict[int, bool] = field(default_factory=dict)

    def score(self, weights: Weights, combination: Combination, split: str) -> Judgement:
        # A pass holds for one call: by the next, the same function may see another model or other data.
        is_trainer = isinstance(self.function, TrainerFunction)
        if not (passed := self._note_for(self.key, is_trainer and split)).exists():
            if is_trainer:
                self._check_data(weights, split)
            else:
                self._check(weights, combination)
            passed.touch()
        with self._given(weights, combination) as given:
            return self._call(given, split)

    def _check_data(self, weights: Weights, split: str) -> None:
        """We load a Trainer's models ourselves, but its set may be another language's or another fold's."""
        curves = {metric: curve for own, metric, curve in self._curves() if own == split}
        # A loss tells sets apart best, and does not jump when one example tips over.
        for metric in sorted(curves, key=lambda name: (name != "loss", name not in self.metrics[split])):
            epochs = (e for e in sorted(curves[metric], reverse=True) if self._is_readable(e, weights))
            for epoch in islice(epochs, 1):
                value, recorded = self._try_checkpoint(epoch, split).scores.get(metric), curves[metric][epoch]
                if value is None:
                    continue
                noise = _LOSS_NOISE if metric == "loss" else _NOISE
                if math.isclose(value, recorded, rel_tol=noise, abs_tol=1e-4):
                    return
                raise ReplayError(
                    f"The Trainer does not give back the recorded {split} {metric} of {self.key}: it gives "
                    f"{value:.4g} for the checkpoint at {epoch} (recorded: {recorded:.4g}). Nothing is "
                    "stored for this run. Give it the run's own data, and save every part of the model that "
                    "does not come with its base. With a Trainer for each language, pass language=."
                )
        raise NoWeights(f"the run has no recorded {split} score by which to check the Trainer's data")

    def _check(self, weights: Weights, combination: Combination) -> None:
        # Another seed goes through the same code, so one checkpoint that scores as recorded will do.
        proven = self._note_for(self.key._replace(seed=0), sorted(weights))
        pair = next((pair for pair in self._pairs(weights) if self._gives_metric(pair)), None)
        trials: dict[int, _Trial] = {}
        if pair:
            for epoch, recorded in pair.recorded.items():
                trials[epoch] = self._try_checkpoint(epoch, pair.split)
                value = trials[epoch].scores.get(pair.metric, math.nan)
                if proven.exists() and _close(value, recorded):
                    return
            self._refuse_skipping(list(trials.values()))
            self._refuse_other_scores(
                pair, {e: t.scores.get(pair.metric, math.nan) for e, t in trials.items()}
            )
            if pair.differs_clearly:
                proven.touch()
                return
        self._require_response(weights, combination, pair.split if pair else self._splits[0], trials)

    def _refuse_skipping(self, trials: list[_Trial]) -> None:
        """A tensor that training left alone does no harm when it is skipped."""
        first, last = trials[0].skipped if len(trials) > 1 else {}, trials[-1].skipped
        if trained := [name for name in sorted(last) if first.get(name) != last[name]]:
            raise ReplayError(
                f"The scoring function skips {len(trained)} of the trained tensors of {self.key}, such as "
                f"{trained[0]}: they were saved under other names than its model has. Nothing is stored for "
                "this run. Load the model with `from_pretrained(weights.folder)`."
            )

    def _refuse_other_scores(self, pair: _Pair, results: dict[int, float]) -> None:
        def fits(epoch: int) -> bool:
            if pair.differs_clearly:
                return pair.is_nearest(epoch, results[epoch])
            return _close(results[epoch], pair.recorded[epoch])

        if not all(map(fits, results)):
            found = " and ".join(
                f"{results[epoch]:.4g} for the checkpoint at {epoch} (recorded: {pair.recorded[epoch]:.4g})"
                for epoch in sorted(results)
            )
            raise ReplayError(
                f"The scoring function does not give back the recorded {pair.split} {pair.metric} of "
                f"{self.key}: it gives {found}. Nothing is stored for this run. {_HOW_TO_LOAD}."
            )

    def _require_response(
        self, weights: Weights, combination: Combination, split: str, trials: dict[int, _Trial]
    ) -> None:
        """A flat curve is also given back by a function that ignores the weights."""
        seen = list(trials.values())
        if not seen:
            seen = [self._try(("real", split), lambda: weights, combination)]
            self._refuse_skipping(seen)
        if len({self._telling(trial, split) for trial in seen}) == 1 and not seen[0].loaded:
            noise = self._try(("random", split), lambda: _random_like(weights), combination)
            if self._telling(noise, split) == self._telling(seen[0], split):
                raise NoWeights(
                    "the scoring function gives the same scores for random weights as for the run's, so it "
                    "may not load them. If it does, have it return a loss too"
                )

    def _telling(self, trial: _Trial, split: str) -> str:
        """Text, so that NaN equals NaN."""
        return repr({name: value for name, value in trial.scores.items() if self._is_score(split, name)})

    def _is_score(self, split: str, metric: str) -> bool:
        """Such numbers as `runtime` say nothing about the weights."""
        return metric in self.metrics[split] or known_direction(metric) is not None

    @property
    def _splits(self) -> list[str]:
        """Only those that were asked for, and a test set last."""
        return sorted(self.metrics, key=lambda split: ("test" in split.lower(), split))

    def _curves(self) -> list[tuple[str, str, dict[int, float]]]:
        """Split, metric and recorded values."""
        with reading(self.root) as db:  # An imported run has no scores in its history.
            rows = db.execute(
                f"""SELECT split, metric, map(list(epoch), list(value)) FROM scores
                    WHERE {IS_KEY} AND isfinite(value) GROUP BY ALL ORDER BY split, metric""",
                self.key,
            ).fetchall()
        return [row for row in rows if row[0] in self.metrics and self._is_score(*row[:2])]

    def _pairs(self, weights: Weights) -> Iterator[_Pair]:
        """Those that differ clearly come first, and then those of a metric that was asked for."""
        curves = self._curves()
        curves.sort(key=lambda row: (self._splits.index(row[0]), row[1] not in self.metrics[row[0]]))
        flat = []
        for split, metric, curve in curves:
            ranked = sorted(sorted(curve), key=curve.__getitem__)
            ends = {
                epoch
                for order in (ranked, ranked[::-1])
                for epoch in islice((e for e in order if self._is_readable(e, weights)), 1)
            }
            if ends:
                pair = _Pair(split, metric, {epoch: curve[epoch] for epoch in sorted(ends, reverse=True)})
                if pair.differs_clearly:
                    yield pair
                else:
                    flat.append(pair)
        yield from flat

    def _is_readable(self, epoch: int, like: Weights) -> bool:
        if epoch not in self._readable:
            try:
                shapes = {
                    name: shape_but_rank(name, array.shape) for name, array, _ in self.source.tensors(epoch)
                }
            except NoWeights:
                shapes = None
            self._readable[epoch] = shapes == {
                name: shape_but_rank(name, array.shape) for name, array in like.items()
            }
        return self._readable[epoch]

    def _gives_metric(self, pair: _Pair) -> bool:
        tried = [trial for (_, split), trial in self._trials.items() if split == pair.split]
        trial = tried[0] if tried else self._try_checkpoint(max(pair.recorded), pair.split)
        return pair.metric in trial.scores

    def _try_checkpoint(self, epoch: int, split: str) -> _Trial:
        alone = Combination.mean_of([epoch])
        return self._try((epoch, split), lambda: average(self.source, alone), alone)

    def _try(self, what: tuple[int | str, str], read: Callable[[], Weights], members: Combination) -> _Trial:
        if what not in self._trials:
            weights = read()
            with self._given(weights, members) as given, watching_loads() as loads:
                scores, _ = self._call(given, what[1])
            skipped = {name: zlib.crc32(weights[name].tobytes()) for name in loads.skipped & weights.keys()}
            loaded = "folder" in vars(given) or loads.taken >= weights.keys()
            self._trials[what] = _Trial(scores, skipped, loaded)
        return self._trials[what]

    @contextmanager
    def _given(self, weights: Weights, combination: Combination) -> Iterator[GivenWeights]:
        saved = self.saved(combination)
        # Windows cannot delete a file that a model still maps.
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder:
            yield GivenWeights(weights, combination, saved, Path(folder))

    def _call(self, given: GivenWeights, split: str) -> Judgement:
        returned = self.function(given, split, self.key)
        if not isinstance(returned, Mapping):
            raise ReplayError(
                f'The scoring function must return scores such as {{"accuracy": 0.8}}, not {returned!r}.'
            )
        scores = checked_scores(
            split, {name: value for name, value in returned.items() if name != "outcomes"}
        )
        if lacking := sorted(self.metrics[split] - scores.keys()):
            raise ReplayError(
                f"The scoring function gave no {lacking[0]} for {split}. Name metrics as the run's curves "
                f"do. It gave: {', '.join(scores) or 'none'}."
            )
        return scores, checked_outcomes(split, returned["outcomes"]) if "outcomes" in returned else []

    def _note_for(self, *what: object) -> Path:
        """A file that says the function has passed. One call judges a run in several rounds."""
        return self.scratch / hashlib.sha256(repr(what).encode()).hexdigest()


def _close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=_NOISE, abs_tol=1e-4)


def _random_like(weights: Weights) -> Weights:
    """Positive, since some are variances. Counters and indices stay."""
    chance = np.random.default_rng(0)
    return {
        name: array if array.dtype.kind in "biu" else chance.uniform(0, 0.1, array.shape).astype(array.dtype)
        for name, array in weights.items()
    }
