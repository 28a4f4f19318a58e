"""The policies that the development languages choose among. In each group, ties go to the first."""

from . import EPOCHS

LAST_EPOCHS = range(300, EPOCHS + 1, 50)
WINDOWS = (10, 20, 50, 100, 200)
DECAYS = (0.9, 0.95, 0.98, 0.99)
COMBINED = [
    *(f"average:{window}" for window in WINDOWS),
    *(f"ema:{decay}" for decay in DECAYS),
    *(f"vote:{window}" for window in WINDOWS),
]

GROUPS = {
    "combined": [f"{policy},at={epoch}" for epoch in LAST_EPOCHS for policy in COMBINED],
    "fixed": [f"fixed:{epoch}" for epoch in LAST_EPOCHS],
    "top": [f"top:{best}" for best in (2, 5, 10, 20, 50)],
    # A soup's dev score never falls as it gets more to try, so dev scores cannot choose their number.
    "soup": ["soup:20"],
}


def scaled_groups(epochs: int) -> dict[str, list[str]]:
    """The same groups for a task of few epochs: windows of a tenth to two fifths of them."""
    last_epochs = [epochs * fifths // 5 for fifths in (3, 4, 5)]
    windows = [epochs * tenths // 10 for tenths in (1, 2, 4)]
    combined = [
        *(f"average:{window}" for window in windows),
        *(f"ema:{1 - 1 / window:g}" for window in windows),
        *(f"vote:{window}" for window in windows),
    ]
    return {
        "combined": [f"{policy},at={epoch}" for epoch in last_epochs for policy in combined],
        "fixed": [f"fixed:{epoch}" for epoch in last_epochs],
        "top": [f"top:{best}" for best in (2, 5, 10)],
        "soup": ["soup:10"],
    }
