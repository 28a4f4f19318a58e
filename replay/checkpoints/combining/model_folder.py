"""The files of a model: those that `checkout` writes, and that a scoring function finds in its folder."""

import filecmp
import os
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

import safetensors.numpy

from warehouse.errors import NoWeights
from warehouse.storage.saved_files import INDEX, SUFFIX, weight_files

from ...engine.combination import Combination
from ...own import checkout_layout as layout
from . import adapters
from .averaging import Weights, average
from .sources import RunWeights

# By path in the folder, with the weights first: the contents, or the file that has them.
Files = dict[str, bytes | Path]

TENSORS = (SUFFIX, ".bin", ".pt", ".pth", ".ckpt", ".pkl", ".npy", ".npz", ".h5", ".msgpack", ".onnx")
_NO_WEIGHTS = (".json", ".txt", ".md", ".model", ".jinja", ".py")
# As transformers, Accelerate and DeepSpeed name it; then other checkpoints, and folders such as `.git`.
_TRAINING_STATE = re.compile(
    r"(optimizer|scheduler|scaler|sampler|rng_state|random_states|training_args)(_\d+)?"
    r"\.(bin|pt|pth|pkl|safetensors)|optimizer_\d+"
    r"|trainer_state\.json|global_step\d+|latest|zero_to_fp32\.py|pytorch_model_fsdp.*|events\.out\.tfevents.*"
    r"|checkpoint-\d+|__pycache__|\..*"
)


def saved_members(combination: Combination, names: Mapping[int, str], held: Container[int]) -> dict[int, str]:
    """The names of those members that are read from the user's files, and not from the warehouse."""
    return {epoch: names[epoch] for epoch in combination.epochs if epoch in names and epoch not in held}


def model_files(weights: Weights, combination: Combination, names: Mapping[int, str]) -> Files:
    """`weights` under the name that their loader looks for, and all else that the last member was saved with.

    `names` are the `saved_members`.
    """
    if (name := names.get(combination.epochs[-1])) is None:
        return {layout.WEIGHTS: safetensors.numpy.save(weights)}
    shards, folder = weight_files(name), Path(name).expanduser()
    content = _saved_like(shards[0], weights)
    config = _adapter_config(shards[0], weights) if len(combination.epochs) > 1 else {}
    if not folder.is_dir():
        return {shards[0].name if config else layout.WEIGHTS: content} | config
    files: Files = {re.sub(r"-\d+-of-\d+", "", shards[0].name): content} | config
    for inner, path in _all_but_training_state(folder).items():
        is_index = path.parent == folder and inner.endswith(INDEX)
        if inner in files or path in shards or is_index:
            continue
        if path.suffix not in TENSORS or len(combination.epochs) == 1:
            files[inner] = path
        else:
            files |= _further_weights(inner, combination, names)
    return files


def has_batch_norm(names: Iterable[str]) -> bool:
    """Whether these tensors include running statistics, whose mean over checkpoints is only near right."""
    return any(name.endswith(("running_mean", "moving_mean")) for name in names)


def unopened_files(path: Path) -> Files:
    """One checkpoint in a format that we do not read, to be copied as it is."""
    if not path.is_dir():
        return {path.name: path}
    files = _all_but_training_state(path)
    if all(file.suffix in _NO_WEIGHTS for file in files.values()):
        raise NoWeights(f"{path} holds no weights apart from its training state. Save the model there too")
    return dict(files)


def contents(file: bytes | Path) -> bytes:
    if isinstance(file, bytes):
        return file
    try:
        return file.read_bytes()
    except OSError as error:
        raise NoWeights(f"{file} cannot be read ({error.strerror}). Restore it from a copy") from None


def _further_weights(inner: str, combination: Combination, names: Mapping[int, str]) -> Files:
    """Such as sentence-transformers' `2_Dense/model.safetensors`. One member's must not pass for the mean."""
    if len(names) < len(combination.epochs):
        raise NoWeights(f"only some of its members were saved with {inner}. Combine those that were")
    paths = {epoch: Path(name).expanduser() / inner for epoch, name in names.items()}
    last = paths[combination.epochs[-1]]
    if all(path.is_file() and filecmp.cmp(path, last, shallow=False) for path in paths.values()):
        return {inner: last}
    if last.suffix == SUFFIX:
        source = RunWeights(last.parent, {}, {epoch: str(path) for epoch, path in paths.items()})
        mean = average(source, combination)
        files: Files = {last.name: _saved_like(last, mean), **_adapter_config(last, mean)}
        return {Path(inner).with_name(name).as_posix(): file for name, file in files.items()}
    if last.stem.endswith("_model") and not any(last.parent.glob(f"*{SUFFIX}")):
        raise NoWeights(f"{last} is a part of the model that cannot be averaged. Save it as safetensors")
    return {}  # Training state under another name, or the same weights in another format.


def _adapter_config(file: Path, mean: Weights) -> Files:
    config = adapters.plain_config(file)
    return {adapters.CONFIG: adapters.config_of_mean(config, mean)} if config else {}


def _saved_like(file: Path, weights: Weights) -> bytes:
    with safetensors.safe_open(file, "numpy") as opened:
        return safetensors.numpy.save(weights, opened.metadata())


def _all_but_training_state(folder: Path) -> dict[str, Path]:
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not _TRAINING_STATE.fullmatch(name)]
        found += [Path(parent, name) for name in files if not _TRAINING_STATE.fullmatch(name)]
    return {path.relative_to(folder).as_posix(): path for path in sorted(found)}
