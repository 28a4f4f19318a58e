"""The README of a checked-out folder: what it is, how it was chosen, what it scored, and how to run it."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

from warehouse.wording import counted, install_advice

from ..engine.combination import VOTE
from ..own import checkout_layout as layout
from ..results.reporting.captions import deed
from .resolve import Choice

_OPENING = "<!-- Written by replay checkout. -->\n"
_VOTING = (
    "Each folder in `{members}/` is one model, and `{settings}` lists them under `voters`. Run them all with "
    "your own code. The answer with the most `weight` wins. Of equals, the one given at the latest `epoch` "
    "does, and then the first in the order of their characters. If you recorded class probabilities, the "
    "class with the highest weighted mean of those wins instead."
)


def is_ours(path: Path) -> bool:
    return path.read_bytes().startswith(_OPENING.encode())


def readme(choice: Choice, files: Collection[str], *, stale_statistics: bool = False) -> bytes:
    """`files` are the folder's others."""
    key = choice.key
    sections = {
        "What it is": _what(choice),
        "How it was chosen": _chosen(choice),
        "What it scored": choice.fitted["in_words"] if choice.fitted else _scored(choice),
        "How to run it": _running(choice, files, stale_statistics),
    }
    text = "".join(f"\n## {title}\n\n" + "\n\n".join(parts) + "\n" for title, parts in sections.items())
    subject = _code(key.task) if choice.fitted else f"{_code(key.language)} in {_code(key.task)}"
    return f"{_OPENING}# A model for {subject}\n{text}".encode()


def _code(text: str) -> str:
    """A user's text, which must not be read as Markdown."""
    fence = "`" * (text.count("`") + 1)
    return f"{fence}{' ' * (fence != '`')}{' '.join(text.split())}{' ' * (fence != '`')}{fence}"


def _what(choice: Choice) -> Iterator[str]:
    combination, unit = choice.combination, choice.pick["unit"]
    count = len(combination.epochs)
    kind = "A vote of" if combination.method == VOTE else "The mean of the weights of"
    yield f"{kind} {count} checkpoints:" if choice.is_combined else "One checkpoint:"
    lines = []
    for run, part in combination.parts(choice.key).items():
        config = f", config {_code(run.config)}" * bool(run.config)
        where = f"{unit} {part.epochs[0]}"
        if len(part.epochs) > 1:
            where = f"{counted(len(part.epochs), 'checkpoint')} from {where} to {part.epochs[-1]}"
        lines.append(f"- seed {run.seed}{config}: {where}")
    yield "\n".join(lines)


def _chosen(choice: Choice) -> Iterator[str]:
    pick = choice.pick
    said = [f"By the policy {_code(pick['policy'])}."]
    if choice.policy.file.built_in:
        said.append(f"It {deed(choice.policy, pick['unit'])}.")
    if pick["tune"] and not choice.policy.pooling.configs:
        said.append(f"The config was settled by {_code('tune=' + pick['tune'])}.")
    said += [f"{note[0].upper()}{note[1:]}." for note in [pick["note"]] if note]
    if pick["upper_bound"]:
        said.append("It was picked by the reported scores, so those are an upper bound and no estimate.")
    elif pick["uses_dev"]:
        said.append(f"The choice used this language's dev set, by {_code(pick['select_on'])}.")
    else:
        said.append("The choice used no dev set of this language.")
    if not pick["finished"]:
        said.append("Training had not finished.")
    yield " ".join(said)


def _scored(choice: Choice) -> Iterator[str]:
    pick = choice.pick
    scores = {pick["metric"]: pick["value"]}
    if not pick["dev_only"]:
        scores[pick["select_on"]] = pick["dev"]
    lines = []
    for series, value in scores.items():
        if value is not None and math.isfinite(value):
            split = series.partition("/")[0]
            on = f" on {counted(choice.examples[split], 'example')}" if split in choice.examples else ""
            chose = pick["uses_dev"] and split == pick["select_on"].partition("/")[0]
            flattered = ". It was chosen on these examples, so expect less on new ones" * chose
            lines.append(f"- {_code(series)}: {value:.4g}{on}{flattered}")
    if lines:
        yield "\n".join(lines)
    if pick["value"] is None:
        yield f"It has no {_code(pick['metric'])} score: {pick['reason']}."


def _running(choice: Choice, files: Collection[str], stale_statistics: bool) -> Iterator[str]:
    if choice.history.model:
        yield f"It needs no warehouse. To get the command, {install_advice('train')}. Then:"
        yield "    replay predict THIS_FOLDER FILE"
        yield "`FILE` has rows like those it was trained on, with or without the answers."
        if choice.fitted:
            yield (
                "`confidence` is the chance that a prediction is right. To check the doubtful ones first, "
                "add `--doubtful-first`."
            )
        if layout.TRANSLATOR in files:
            yield f"`onmt_translate` takes `{layout.TRANSLATOR}`."
    elif choice.combination.method == VOTE and choice.is_combined:
        yield _VOTING.format(members=layout.MEMBERS, settings=layout.SETTINGS)
    elif "adapter_config.json" in files:
        yield "It is an adapter: `PeftModel.from_pretrained(base_model, THIS_FOLDER)` loads it."
    elif "config.json" in files:
        yield "Load it as you would a checkpoint of your own, such as with `from_pretrained(THIS_FOLDER)`."
    elif layout.WEIGHTS in files:
        yield "Build the model with your own code, and load its weights:"
        yield f'    model.load_state_dict(safetensors.torch.load_file("THIS_FOLDER/{layout.WEIGHTS}"))'
    else:
        yield "These are the files that your own code saved. Load them with that code."
    if stale_statistics:
        yield (
            "Its batch-norm statistics are only the mean of its members'. Recompute them on training data "
            "before you use it, as `torch.optim.swa_utils.update_bn` does. Its scores hold if you treat it "
            "as your scoring function did."
        )
