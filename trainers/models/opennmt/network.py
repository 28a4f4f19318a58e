"""Everything that asks OpenNMT-py for something: the network, its tokens and its checkpoint format."""

import re
import sys
import warnings
from argparse import Namespace
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

from warehouse.errors import ReplayError

from ..base import Vocabulary
from ..settings import OpenNmtSettings

# OpenNMT's special tokens, in its order.
SPECIALS = ("<unk>", "<blank>", "<s>", "</s>")
UNKNOWN, PADDING, START, END = range(len(SPECIALS))
# Where `onmt_translate` gives up on an output that does not end.
MAX_OUTPUT_LENGTH = 250


class Pair(NamedTuple):
    """The indices of one example, without start and end symbols."""

    source: list[int]
    target: list[int]


def build_network(settings: OpenNmtSettings, vocabulary: Vocabulary) -> Any:
    """An `NMTModel` with its generator, initialized as `onmt_train` would."""
    with _opennmt():
        from onmt.inputters.inputter import dict_to_vocabs
        from onmt.model_builder import build_base_model

        return build_base_model(_options(settings), dict_to_vocabs(_tokens(vocabulary)), gpu=False)


def translator_checkpoint(network: Any, settings: OpenNmtSettings, vocabulary: Vocabulary) -> dict[str, Any]:
    """What `onmt_translate -model` expects from `torch.load`."""
    # OpenNMT stores a Namespace, which torch refuses to unpickle, but reads only its `__dict__`.
    # An OrderedDict is the one plain type with attributes that torch's safe loader restores.
    options: OrderedDict[str, Any] = OrderedDict()
    vars(options).update(vars(_options(settings)))
    weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    generator = {name: weights.pop(f"generator.{name}") for name in ("weight", "bias")}
    return {"model": weights, "generator": generator, "vocab": _tokens(vocabulary), "opt": options}


def symbol_token(symbol: str) -> str:
    """A symbol in OpenNMT's text files: percent-encoded where it would be split or taken for a special."""
    reserved = r"[\s￨]" if len(symbol) == 1 else r"[\s￨%<]"
    return re.sub(reserved, lambda match: quote(match[0]), symbol)


def tag_token(tag: str) -> str:
    return f"<tag={symbol_token(tag)}>"


def _tokens(vocabulary: Vocabulary) -> dict[str, Any]:
    return {
        "src": [*SPECIALS, *map(symbol_token, vocabulary["source"]), *map(tag_token, vocabulary["tags"])],
        "tgt": [*SPECIALS, *map(symbol_token, vocabulary["target"])],
        "data_task": "seq2seq",
    }


def _options(settings: OpenNmtSettings) -> Namespace:
    """The defaults of `onmt_train`, but for the sizes and the bidirectional encoder."""
    with _opennmt():
        from onmt import opts
        from onmt.utils.parse import ArgumentParser

    options = ArgumentParser.defaults(opts.model_opts, opts._add_train_general_opts)
    vars(options).update(
        encoder_type="brnn",
        layers=1,
        word_vec_size=settings.embedding_size,
        hidden_size=settings.hidden_size,
        dropout=[settings.dropout],
    )
    ArgumentParser.update_model_opts(options)
    return options


@contextmanager
def _opennmt() -> Iterator[None]:
    """Import and call OpenNMT inside this."""
    if sys.version_info >= ((3, 12) if sys.platform == "darwin" else (3, 13)):
        raise ReplayError(
            "The opennmt model needs Python 3.11 or 3.12, and on macOS 3.11: OpenNMT-py's dependencies have "
            "no builds for later ones. Install the `train` extra there, or choose another model."
        )
    # OpenNMT tries to import CTranslate2 for a loss that we never use, and that pulls in transformers,
    # which takes seconds. None makes the import fail at once.
    modules: dict[str, Any] = sys.modules
    blocked = "ctranslate2" not in modules
    modules.setdefault("ctranslate2", None)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=FutureWarning, module=r"onmt\.")
            warnings.filterwarnings("ignore", message="dropout option adds dropout after all but last")
            yield
    finally:
        if blocked:
            del modules["ctranslate2"]
