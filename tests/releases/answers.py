"""Holding today's answers against those that a release gave."""

import json
import lzma

import pytest

# Faster arithmetic may add in another order. A lost optimizer state moves the loss by over a tenth.
LOSS_TOLERANCE = 2e-3


def read_answers(folder):
    return json.loads(lzma.decompress((folder / "answers.json.xz").read_bytes()))


def assert_holds(found, released, where="answer"):
    """All that was released is there. Columns may have been added at the end, and keys anywhere."""
    if isinstance(released, dict):
        if "columns" in released and isinstance(released["columns"][0], list):
            found = first_columns(found, len(released["columns"]))
        for key, value in released.items():
            assert key in found, f"{where} lacks {key}"
            assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), f"{where} has another length"
        for index, pair in enumerate(zip(found, released, strict=True)):
            if pair[0] != pair[1]:
                assert_holds(*pair, f"{where}[{index}]")
    elif isinstance(released, float):
        assert found == pytest.approx(released, rel=1e-9, abs=1e-12, nan_ok=True), where
    else:
        assert found == released, where


def first_columns(table, width):
    return table | {
        "columns": table["columns"][:width],
        "rows": [row[:width] for row in table.get("rows", [])],
    }
