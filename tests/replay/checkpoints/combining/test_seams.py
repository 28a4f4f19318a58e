"""Where combinations meet searches, shared models and users' files. A model is one number, and its score."""

import numpy as np

import replay
from replay import Recorder


def evaluate(weights, *_):
    return {"accuracy": float(weights["w"][0])}


def record(root, language, curve, seed=0, weights=True, **options):
    with Recorder("t", language, seed, warehouse=root, **options) as run:
        for epoch, value in enumerate(curve, start=1):
            scores = {"accuracy": value}
            run.record(
                epoch, dev=scores, test=scores, weights={"w": np.float32([value])} if weights else None
            )


def kept(cli, root, *arguments):
    cli("prune", *arguments, "--yes")
    query = "SELECT language, config, list(epoch ORDER BY epoch) FROM checkpoints GROUP BY ALL ORDER BY ALL"
    return replay.sql(query, root).rows()


def test_no_seed_has_a_winner_by_the_mean_while_one_lacks_a_score(root):
    for seed in (0, 1):
        record(root, "de", [0.25, 0.25], seed, config="a")
        record(root, "de", [0.5, 1], seed, config="b", weights=seed == 0)
    picks = replay.score(evaluate, "average:2,tune=dev", "average:2,tune=dev-mean", warehouse=root)
    assert picks["status", "test"].rows() == [("ok", 0.75), *[("no_weights", None)] * 3]
    assert picks["reason"][1].startswith("for the config b in seed 1, weights")


def test_a_users_rule_sees_the_averages_of_languages_that_were_not_asked_for(root, tmp_path):
    for language, config, value in [("de", "a", 0.5), ("de", "b", 0.25), ("en", "a", 0), ("en", "b", 1)]:
        record(root, language, [value] * 2, config=config)
    (rule := tmp_path / "all.sql").write_text(
        "SELECT run_id, avg(score) OVER (PARTITION BY config) AS score FROM picks"
    )
    pick = replay.score(evaluate, f"average:2,tune={rule}", warehouse=root, language="de")
    assert pick["config", "test"].rows() == [("b", 0.25)]


def test_a_shared_model_trains_to_the_end_and_keeps_the_picks_of_all_its_languages(cli, root):
    record(root, "de", [0, 0.5, 1, 0, 0], shared_model=True)
    record(root, "en", [0, 1, 0, 0, 0], shared_model=True, weights=False)
    pick = replay.score(evaluate, "average:2,at=devlang", warehouse=root, language="de")
    assert pick["members", "stopped_at", "test"].rows() == [([1, 2], 5, 0.25)]
    assert kept(cli, root, "devset", "--language", "de") == [("de", "", [2, 3])]


def test_prune_spares_a_config_that_may_win_once_it_is_trained_everywhere(cli, root):
    for seed, config, value in [(0, "a", 0.5), (0, "b", 1), (1, "a", 0.5)]:
        record(root, "de", [0, value], seed, config=config)
    assert kept(cli, root, "devset:tune=dev-mean") == [("de", "a", [2, 2]), ("de", "b", [2])]
    assert kept(cli, root, "devset") == [("de", "a", [2]), ("de", "b", [2])]
