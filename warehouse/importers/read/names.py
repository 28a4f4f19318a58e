"""What a log's column names mean."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from ...errors import ReplayError
from ..points import Series
from .conventions import unprefixed_dev_scores, without_loader

Name = tuple[str | None, str]  # as the log has them. The split is None where only the name can tell it.

IGNORE = "ignore"
# Where a table has several columns for one role, the earliest name here is used.
ROLES = {
    "task": ("task", "experiment"),
    "language": ("language", "lang", "dataset"),
    "seed": ("seed", "random_seed", "fold"),
    "phase": ("phase",),
    "config": ("config",),
    "epoch": ("epoch", "epochs", "train_epoch", "current_epoch"),
    "step": (
        "global_step", "trainer_global_step", "train_global_step", "step", "steps", "num_updates",
        "iteration", "iter", "batch",
    ),
    "split": ("split", "subset"),
    "metric": ("metric", "tag", "metric_name"),
    "value": ("value", "metric_value", "score"),
    "checkpoint": ("checkpoint", "checkpoint_path", "ckpt", "ckpt_path"),
}  # fmt: skip
SPLITS = {
    **dict.fromkeys(("dev", "development", "val", "valid", "validation", "eval", "evaluation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("train", "training"), "train"),
}
_BOOKKEEPING = re.compile(
    r"(.*_)?(runtime|time|seconds|per_second|num_examples|lr|learning_rate|grad_norm|flos|tokens_seen)"
    r"|epoch|(global_)?step|samples|size|lr_.*"
)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name in lower case with its words joined by `_`, so that `Val/Top-1 Acc` is `val_top_1_acc`."""
    words = re.sub(r"^((?i:dev|val|valid|validation|test|train|eval))(?=[A-Z][a-z])", r"\1_", name.strip())
    return re.sub(r"""[\s_/.:"'()\[\]#-]+""", "_", words.lower()).strip("_")


@lru_cache(maxsize=4096)
def metric_name(name: str) -> str:
    """The name under which a metric is stored."""
    # A sign is part of the quantity: `-loss` must not become `loss`.
    name = plain(re.sub(r"^\s*-", "neg_", name))
    return "accuracy" if name == "acc" else name


def named_evaluator(name: str, splits: Mapping[str, str] = SPLITS) -> Series | None:
    """What follows transformers' `eval_` may name any split: `test_f1`, or `sts-test_spearman`."""
    words = plain(name).split("_")
    for index, word in enumerate(words[:-1]):
        if word in splits and (index == 0 or word in ("dev", "val", "valid", "validation", "eval", "test")):
            return word, "_".join(words[:index] + words[index + 1 :])
    return None


def split_and_metric(key: str, entry: Collection[str]) -> Series:
    """Of a key in one of transformers' log entries."""
    # What stands before `runtime` names the set: `eval_`, or `eval_NAME_` among several.
    prefix = next((name.removesuffix("runtime") for name in entry if name.endswith("_runtime")), "")
    if prefix not in ("", "eval_") and key.startswith(prefix):
        return prefix.removeprefix("eval_").rstrip("_"), key.removeprefix(prefix)
    first, _, rest = key.partition("_")
    if first == "eval" and (named := named_evaluator(rest)):
        return named
    return (first, rest) if first in SPLITS and rest else ("train", key)


class Vocabulary:
    """The usual names, and the user's mapping for others."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self._given = {plain(name): name for name in mapping}
        self._targets = {plain(name): target.strip() for name, target in mapping.items()}
        self._used: set[str] = set()
        self._known: dict[object, dict[Name, Series]] = {}  # Most logs of an import have the same names.
        # A target of one word that is no role renames a split, as in `holdout=test`.
        self._splits = SPLITS | {
            name: SPLITS.get(plain(target), plain(target))
            for name, target in self._targets.items()
            if plain(target) not in (*ROLES, IGNORE) and "_" not in plain(target)
        }

    def maps(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._targets)

    def unused(self) -> list[str]:
        return [given for name, given in self._given.items() if name not in self._used]

    def counts_time(self, column: str) -> bool:
        name = plain(self._targets.get(plain(column), column))
        return name in ROLES["epoch"] or name in ROLES["step"]

    def is_ignored(self, column: str) -> bool:
        return plain(self._target(plain(column)) or "") == IGNORE

    def roles(self, columns: Iterable[str]) -> dict[str, str]:
        """Role -> the column that has it."""
        by_name = {plain(column): column for column in columns}
        mapped = {plain(target): by_name[name] for name in by_name if (target := self._target(name))}
        roles = {}
        for role, names in ROLES.items():
            usual = (by_name[name] for name in names if name in by_name and name not in self._targets)
            if column := mapped.get(role) or next(usual, None):
                roles[role] = column
        if "metric" not in roles and "value" not in mapped:
            roles.pop("value", None)
        return roles

    def split(self, label: str) -> str:
        self._used.add(plain(label))
        return self._splits.get(plain(label), plain(label))

    def series(self, names: Iterable[Name], neighbours: Sequence[str] = ()) -> dict[Name, Series]:
        """The scores among `names`. `neighbours` are all the log's names, in their order."""
        if (asked := (tuple(names), tuple(neighbours))) not in self._known:
            self._known[asked] = self._series(*asked)
        return dict(self._known[asked])

    def _series(self, names: Iterable[Name], neighbours: Sequence[str]) -> dict[Name, Series]:
        parsed = self._parse_all(names, unprefixed_dev_scores(neighbours))
        evaluated = {_without_interval(metric) for split, metric in parsed.values() if split} | {"loss"}
        every = set(parsed.values())
        series: dict[Name, Series] = {}
        for pair, (split, logged) in parsed.items():
            metric = _without_interval(logged)
            # Keras and transformers give training scores no prefix.
            if split is None and (metric not in evaluated or ("train", logged) in every):
                continue
            # sentence-transformers copies this from its last evaluator, which may be the test set's.
            if metric == "sequential_score" and any(
                "test" in plain(_named(one)).split("_") for one in parsed
            ):
                continue
            # Lightning logs each batch as X_step beside X_epoch. Only the second scores a whole split.
            if logged.endswith("_step") and (
                split not in (None, "train") or (split, logged[:-4] + "epoch") in every
            ):
                continue
            series[pair] = split or "train", metric
        return series

    def _parse_all(self, names: Iterable[Name], dev_scores: Mapping[str, str]) -> dict[Name, Name]:
        parsed, loaders = {}, {}
        for split, name in names:
            bare, loader = (name, None) if plain(name) in self._targets else without_loader(name)
            found = self._parse(split, bare)
            if found and found[0] is None and name in dev_scores:
                found = "dev", metric_name(dev_scores[name])
            if found and loader is not None:
                if (target := self._target(f"dataloader_idx_{loader}")) == IGNORE:
                    continue
                loaders[split, name] = target is None, loader
                found = (self.split(target), found[1]) if target else found
            if found:
                parsed[split, name] = found
        # Of loaders that share a name, the first keeps it, unless the user has mapped another to that split.
        taken = set()
        for pair in sorted(loaders, key=loaders.__getitem__):
            if parsed[pair] in taken and loaders[pair][0]:
                split, metric = parsed[pair]
                prefix = "" if split in (None, "dev") else f"{split}_"
                parsed[pair] = f"{prefix}dataloader_idx_{loaders[pair][1]}", metric
            taken.add(parsed[pair])
        return parsed

    def _target(self, name: str) -> str | None:
        if name in self._targets:
            self._used.add(name)
        return self._targets.get(name)

    def _parse(self, split: str | None, name: str) -> Name | None:
        target = self._target(plain(f"{split}_{name}")) if split else None
        target = target or self._target(plain(name))
        if target is None:
            found = (self.split(split), metric_name(name)) if split else self._affixed(name)
            return None if _BOOKKEEPING.fullmatch(found[1]) or not found[1] else found
        if plain(target) == IGNORE:
            return None
        if "/" in target:
            named, _, metric = target.partition("/")
            return SPLITS.get(plain(named), plain(named)), metric_name(metric)
        found = self._affixed(target, SPLITS)
        if found[0] is None and split is None:
            raise ReplayError(
                f"--map {name}={target} does not say which split and metric {name!r} is. "
                f"Write it as in --map {name}=dev_accuracy, or name a role: {', '.join(ROLES)}, {IGNORE}."
            )
        return found[0] or self.split(split or ""), found[1]

    def _affixed(self, name: str, splits: Mapping[str, str] | None = None) -> Name:
        splits, text = splits or self._splits, metric_name(name)
        # Longest first, so that a mapped `eval_wiki` comes before `eval`.
        words = sorted(splits, key=len, reverse=True)
        for word in words:
            if text.startswith(f"{word}_"):
                self._used.add(word)
                metric = text.removeprefix(f"{word}_")
                if word == "eval" and (named := named_evaluator(metric, splits)):
                    self._used.add(named[0])
                    return splits[named[0]], metric_name(named[1])
                return splits[word], metric_name(metric)
        for word in words:
            if text.endswith(f"_{word}"):
                self._used.add(word)
                return splits[word], metric_name(text.removesuffix(f"_{word}"))
        return None, text


def _named(name: Name) -> str:
    return f"{name[0]}_{name[1]}"


@lru_cache(maxsize=4096)
def _without_interval(metric: str) -> str:
    return metric_name(re.sub(r"(?<!_per)_(epoch|step)$|^epoch_", "", metric))
