"""The options that the API's functions and the commands share."""

import inspect

import pytest

import replay


def test_a_signature_lists_the_shared_options_with_their_defaults():
    parameters = inspect.signature(replay.curves).parameters
    assert list(parameters)[:2] == ["task", "language"]
    assert parameters["select_on"].default is None and "include_unfinished" not in parameters
    assert inspect.signature(replay.compare).parameters["include_unfinished"].default is False


def test_a_misspelt_option_is_refused(root):
    with pytest.raises(TypeError, match=r"pick\(\) got an unexpected keyword argument 'languages'"):
        replay.pick("devset", warehouse=root, languages=["a"])


def test_a_command_can_explain_a_shared_option_its_own_way(cli):
    assert "A system; repeat it" in cli("rank", "--help").out
    assert "Only this task." in cli("compare", "--help").out
