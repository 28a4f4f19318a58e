"""Names that mean something only among their neighbours, as particular libraries write them."""

import re
from collections.abc import Sequence

_LOADER = re.compile(r"(?i)[/_]dataloader_idx_(\d+)$")


def unprefixed_dev_scores(names: Sequence[str]) -> dict[str, str]:
    """Each name that is a dev score without saying so -> its metric."""
    lower = [name.strip().lower() for name in names]
    # fastai's Recorder: the losses, the metrics of the validation set, and the time.
    if lower[:3] == ["epoch", "train_loss", "valid_loss"] and lower[-1] == "time":
        return {name: name for name in names[3:-1]}
    # `(B)` marks boxes, and `(M)` masks.
    if is_ultralytics(names):
        return {
            name: re.sub(r"^metrics/|\(b\)$", "", own)
            for name, own in zip(names, lower, strict=True)
            if own.startswith("metrics/")
        }
    return {}


def is_ultralytics(names: Sequence[str]) -> bool:
    """Or YOLOv5."""
    lower = [name.strip().lower() for name in names]
    has_losses = any(re.fullmatch(r"train/(\w+_)?loss", name) for name in lower)
    return has_losses and any(name.startswith("metrics/") for name in lower)


def without_loader(name: str) -> tuple[str, int | None]:
    """With several loaders, Lightning ends each name in `/dataloader_idx_N`."""
    found = _LOADER.search(name.strip())
    return (name.strip()[: found.start()], int(found[1])) if found else (name, None)
