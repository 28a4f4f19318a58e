"""Commands in any order, on two copies of a warehouse."""

import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import replay
import warehouse
from replay import Recorder, ReplayError
from replay.checkpoints.prune import plan_pruning
from replay.request import Request
from warehouse.keys import RunKey
from warehouse.maintenance.removal import prune
from warehouse.storage.checkpoints import CheckpointStore
from warehouse.storage.journals.run_log import RunHistory
from warehouse.storage.layout import run_folder

from ....warehouse.helpers import query

sides = st.sampled_from("ab")
# A model is its score and a sign. The sign shows in no single score, but does in that of an average.
models = st.lists(st.tuples(st.sampled_from([0.25, 0.5, 0.75]), st.booleans()), min_size=1, max_size=3)
windows = st.sampled_from(["average:2", "average:3", "average:2,at=2"])

FACTS = """
SELECT 'score', [epoch], split, value FROM scores
UNION ALL SELECT 'weights', [epoch], '', 0 FROM checkpoints
UNION ALL SELECT 'sign', [epoch], '', correct::INTEGER FROM outcomes
UNION ALL SELECT 'average', epochs, split, value
          FROM combinations JOIN combination_scores USING (run_id, digest)"""


def evaluate(weights, *_):
    score, sign = weights["w"].tolist()
    return {"accuracy": score + (1 - sign**2) / 8}


def facts(root):
    return {(kind, tuple(epochs), split, value) for kind, epochs, split, value in query(root, FACTS)}


def require_true(root, held):
    """Every checkpoint loads as it was recorded, and every stored score equals a fresh scoring."""
    signs = {epochs: 2 * value - 1 for kind, epochs, _, value in held if kind == "sign"}
    truth = {at: [value, signs[at]] for kind, at, split, value in held if (kind, split) == ("score", "dev")}
    folder = run_folder(root, RunKey("t", "de", 0, "main"))
    store = CheckpointStore(folder, RunHistory.read(folder).frames)
    for kind, epochs, _, value in held:
        if kind == "weights":
            assert store.read(*epochs).weights()["w"].tolist() == truth[epochs]
        elif kind == "average":
            mean = np.mean([truth[at,] for at in epochs], axis=0)
            assert value == pytest.approx(evaluate({"w": mean})["accuracy"])


class Commands(RuleBasedStateMachine):
    @initialize(first=models)
    def begin(self, first):
        self.folder = Path(tempfile.mkdtemp())
        self._record("a", [(0.125, True), (0.875, False), *first], back=0)
        replay.score(evaluate, "average:2", warehouse=self.folder / "a")
        self.held = {"a": facts(self.folder / "a")}
        self.copy("a")

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    @contextmanager
    def changing(self, side, may_go=lambda fact: False):
        yield self.folder / side
        before, self.held[side] = self.held[side], facts(self.folder / side)
        assert [fact for fact in before - self.held[side] if not may_go(fact)] == []
        require_true(self.folder / side, self.held[side])

    def _record(self, side, models, back):
        with Recorder("t", "de", warehouse=self.folder / side, resume=True) as run:
            self.first = (run.last_epoch or 0) + 1 - back
            for epoch, (score, sign) in enumerate(models, self.first):
                scores, weights = {"accuracy": score}, {"w": np.float32([score, 2 * sign - 1])}
                run.record(epoch, dev=scores, test=scores, weights=weights, outcomes={"sign": [sign]})

    @rule(side=sides, models=models, back=st.sampled_from([0, 0, 1]))
    def resume(self, side, models, back):
        with self.changing(side, lambda fact: max(fact[1]) >= self.first) as root:
            kept = len(list(root.glob("replaced/*")))
            self._record(side, models, back)
        assert len(list(root.glob("replaced/*"))) == kept + back

    @rule(side=sides)
    def add_a_split(self, side):
        if not any(fact[2] == "ood" for fact in self.held[side]):
            with self.changing(side) as root, Recorder("t", "de", warehouse=root, resume=True) as run:
                run.record(1, ood={"accuracy": 0.5})

    @rule(side=sides, policy=windows, again=st.booleans())
    def score(self, side, policy, again):
        with self.changing(side) as root:
            try:
                replay.score(evaluate, policy, warehouse=root, again=again)
            except ReplayError as error:
                assert "cannot be scored again" in str(error)

    @rule(side=sides, policy=st.sampled_from(["devset", "average:2"]))
    def prune(self, side, policy):
        with self.changing(side, lambda fact: fact[0] == "weights") as root:
            prune(root, plan_pruning(Request.parse([policy], warehouse=root)).kept)

    @rule(side=sides)
    def copy(self, side):
        other = "ab".replace(side, "")
        shutil.rmtree(self.folder / other, ignore_errors=True)
        shutil.copytree(self.folder / side, self.folder / other)
        self.held[other] = self.held[side]

    @rule(side=sides, replace=st.sampled_from([False, False, True]))
    def merge(self, side, replace):
        other, kept = "ab".replace(side, ""), len(list(self.folder.glob(f"{side}/replaced/*")))
        with self.changing(side, lambda _: len(list(root.glob("replaced/*"))) > kept and replace) as root:
            try:
                replay.import_logs(self.folder / other, warehouse=root, replace=replace)
            except ReplayError as error:
                assert "Two different runs" in str(error) and not replace

    @rule(side=sides)
    def export(self, side):
        with self.changing(side) as root:
            try:
                warehouse.export(self.folder / "export", warehouse=root)
            except ReplayError as error:
                assert "Two different runs" in str(error)
                warehouse.export(self.folder / "export", warehouse=root, replace=True)
            with suppress(FileNotFoundError):
                shutil.rmtree(self.folder / "reader")
            replay.import_logs(self.folder / "export", warehouse=self.folder / "reader")
        read = facts(self.folder / "reader")
        assert {fact for fact in self.held[side] if fact[0] != "weights"} <= read
        require_true(self.folder / "reader", read)


TestCommands = Commands.TestCase
TestCommands.settings = settings(
    max_examples=6, stateful_step_count=14, suppress_health_check=list(HealthCheck)
)
