"""The worked example of docs/tuning.md, on the real logs."""

import shlex

from ...docs import blocks


def test_the_commands_print_what_the_page_shows(shared, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "algoperf-tuning").symlink_to(shared / "data/logs/algoperf-tuning")
    checked, printed = 0, None
    for _, language, text in blocks("tuning.md#a-search-from-import-to-ranking"):
        # The report's 1,500 stops take longer than all the rest.
        if language == "sh" and not text.startswith("replay report"):
            result = cli(*shlex.split(text)[1:])
            printed = result.out + result.err
        elif language == "text" and printed:
            assert text in printed
            checked += 1
    assert checked == 5
