"""How curves are related, how labels are settled, and what a dry run says and leaves alone."""

import numpy as np
import pytest

from warehouse import export, import_logs
from warehouse.importers.curves import PRINTED, Curve, Kind, relate
from warehouse.importers.precedence import Labels, Proposal, Source

from ..helpers import write

FIRST = {1: 0.1, 2: 0.2, 3: 0.3}


def curve(points):
    return Curve(np.array([*points], float), np.array([*points.values()]))


@pytest.mark.parametrize(
    ("earlier", "later", "kind", "departs_at"),
    [
        (FIRST, {at: float(np.float32(value)) for at, value in FIRST.items()}, Kind.SAME, None),
        ({1: np.nan, 2: np.inf}, {1: np.nan, 2: np.inf}, Kind.SAME, None),
        (FIRST, {1: 0.1, 2: 0.2}, Kind.PREFIX, None),
        (FIRST, FIRST | {4: 0.4}, Kind.PREFIX, None),
        (FIRST, {4: 0.4, 5: 0.5}, Kind.CONTINUATION, None),
        (FIRST, {3: 0.9, 4: 0.4}, Kind.CONTINUATION, 3),
        (FIRST, FIRST | {3: 0.9}, Kind.CONTINUATION, 3),
        (FIRST, FIRST | {1: 0.9}, Kind.UNRELATED, 1),
        ({1: np.inf}, {1: 5.0}, Kind.UNRELATED, 1),
        ({1: 0.0, 2: 0.0, 3: 0.3}, {1: 0.0, 2: 0.0, 3: 0.9}, Kind.UNRELATED, 3),
        ({1: 0.1, 3: 0.3}, {2: 0.2, 4: 0.4}, Kind.UNRELATED, None),
    ],
)
def test_how_two_curves_are_related(earlier, later, kind, departs_at):
    assert relate(curve(earlier), curve(later))[:2] == (kind, departs_at)


def test_rounding_is_allowed_for_only_on_request():
    exact, printed = curve({1: 0.123456}), curve({1: 0.1235})
    assert (relate(exact, printed).kind, relate(exact, printed, PRINTED).kind) == (Kind.UNRELATED, Kind.SAME)


def test_the_table_settles_a_label_whatever_the_order_of_the_proposals():
    proposals = [Proposal("language", source.name, source, "") for source in Source]
    for start, best in enumerate(proposals):
        for order in (proposals[start:], proposals[start:][::-1]):
            assert Labels().given(*order).chosen["language"] == best


def test_a_dry_run_gives_a_reason_for_every_label_and_join(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = "epoch,val_acc\n"
    write(tmp_path / "logs/version_0/metrics.csv", header + "0,.1\n1,.2\n")
    write(tmp_path / "logs/version_1/metrics.csv", header + "2,.3\n3,.4\n")
    write(tmp_path / "logs/version_2/metrics.csv", header + "0,.5\n1,.6\n")
    write(tmp_path / "logs/version_2/log.json", '[{"epoch": 0, "val_acc": 0.5}]')
    said = str(import_logs("logs", warehouse=root, task="t", dry_run=True))
    for line in (
        "t/version_0 (seed 0, main): would be added",
        "task t: --task",
        "language version_0: the path",
        "seed 0: the default",
        "version_1 resumes version_0: it starts at epoch 2",
        "language version_0: it starts from the beginning like",
        "seed 1: the next that is free",
        "log.json is a copy of",
    ):
        assert line in said
    assert not root.exists()


@pytest.mark.parametrize("source", ["log", "export", "warehouse"])
@pytest.mark.parametrize("has_database", [True, False])
def test_a_dry_run_touches_no_file_and_foretells_the_import(source, has_database, root, tmp_path):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    rows = "language,epoch,dev_acc\na,1,.1\nb,1,.2\n"
    import_logs(write(tmp_path / "log/t.csv", rows), warehouse=root)
    import_logs(write(tmp_path / "log/t.csv", rows + "b,2,.3\nc,1,.4\n"), warehouse=tmp_path / "warehouse2")
    export(tmp_path / "export", warehouse=tmp_path / "warehouse2")
    if not has_database:
        (root / "warehouse.duckdb").unlink()
    path = tmp_path / {"log": "log/t.csv", "export": "export", "warehouse": "warehouse2"}[source]
    before = stamps()
    dry = import_logs(path, warehouse=root, dry_run=True)
    assert stamps() == before
    for summary in (dry, import_logs(path, warehouse=root)):
        outcomes = summary.unchanged, summary.updated, summary.added
        assert [[run.language for run in runs] for runs in outcomes] == [["a"], ["b"], ["c"]]
