"""The normalization model: OpenNMT-py's attentional LSTM encoder-decoder with input feeding.

OpenNMT builds and initializes the network. `backward` and `decode` are fast paths over its weights;
`loss` and `decode_one` call its own layers. An accelerator trains through `loss`.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from ...examples import Example, Source, Symbols
from ...runtime import uses_kernels
from ..base import Model, Vocabulary
from ..settings import OpenNmtSettings
from . import decoding
from .network import (
    END,
    MAX_OUTPUT_LENGTH,
    PADDING,
    SPECIALS,
    START,
    UNKNOWN,
    Pair,
    build_network,
    translator_checkpoint,
)


class OpenNmt(Model[OpenNmtSettings, Pair]):
    def __init__(self, settings: OpenNmtSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.network = build_network(settings, vocabulary)
        self._source_index = _numbered(vocabulary["source"], len(SPECIALS))
        self._tag_index = _numbered(vocabulary["tags"], len(SPECIALS) + len(self._source_index))
        self._target_index = _numbered(vocabulary["target"], len(SPECIALS))
        self._target_symbols = (*SPECIALS, *vocabulary["target"])

    def training_items(self, train: Sequence[Example]) -> list[Pair]:
        return [
            Pair(self._indices(source), [self._target_index[symbol] for symbol in answers[0]])
            for source, answers in train
        ]

    def backward(self, batch: Sequence[Pair]) -> torch.Tensor | float:
        if not uses_kernels(self.device):
            return super().backward(batch)
        from .training import packed_backward

        return packed_backward(self.network, batch)

    def loss(self, batch: Sequence[Pair]) -> torch.Tensor:
        """As `onmt_train` has it: summed over symbols, and divided by the number of examples."""
        # OpenNMT's encoder would sort the sources itself, and wait for an accelerator to do so.
        batch = sorted(batch, key=lambda pair: -len(pair.source))
        encoder, decoder = self.network.encoder, self.network.decoder
        sources = self._padded([pair.source for pair in batch])
        targets = self._padded([[START, *pair.target, END] for pair in batch])
        lengths = torch.tensor([len(pair.source) for pair in batch])
        packed, final = encoder.rnn(
            pack_padded_sequence(encoder.embeddings(sources), lengths, batch_first=True)
        )
        memory, _ = pad_packed_sequence(packed, batch_first=True)
        decoder.init_state(sources, memory, final)
        # [batch, steps, hidden]
        outputs, _ = decoder(targets[:, :-1], memory, src_len=lengths.to(self.device, non_blocking=True))
        scores = self.network.generator(outputs).flatten(0, 1)
        total = F.cross_entropy(scores, targets[:, 1:].flatten(), ignore_index=PADDING, reduction="sum")
        return total / len(batch)

    def prepare(self, sources: Sequence[Source]) -> decoding.Prepared:
        return decoding.prepare([self._indices(source) for source in sources], self.device)

    def decode_with_chances(self, prepared: decoding.Prepared) -> list[tuple[Symbols, float]]:
        return [(self._symbols(output), chance) for output, chance in decoding.decode(self.network, prepared)]

    @torch.no_grad()
    def decode_one(self, source: Source) -> Symbols:
        symbols = self._padded([self._indices(source)])
        memory, final, _ = self.network.encoder(symbols)
        self.network.decoder.init_state(symbols, memory, final)
        written = [START]
        while len(written) <= MAX_OUTPUT_LENGTH:
            output, _ = self.network.decoder(self._padded([written[-1:]]), memory)
            best = int(self.network.generator(output).argmax())
            if best == END:
                break
            written.append(best)
        return self._symbols(written[1:])

    def translator_checkpoint(self) -> dict[str, Any]:
        """What to `torch.save` for `onmt_translate`."""
        return translator_checkpoint(self.network, self.settings, self.vocabulary)

    def _indices(self, source: Source) -> list[int]:
        """With one encoder, tags go in front of the symbols."""
        tags = [self._tag_index.get(tag, UNKNOWN) for tag in source.tags]
        return tags + [self._source_index.get(symbol, UNKNOWN) for symbol in source.symbols] or [UNKNOWN]

    def _symbols(self, indices: Sequence[int]) -> Symbols:
        return tuple(self._target_symbols[index] for index in indices)

    def _padded(self, sequences: Sequence[Sequence[int]]) -> torch.Tensor:
        """[batch, steps, 1], as OpenNMT takes symbols."""
        rows = [torch.tensor(sequence) for sequence in sequences]
        return pad_sequence(rows, batch_first=True, padding_value=PADDING)[..., None].to(
            self.device, non_blocking=True
        )


def _numbered(symbols: Sequence[str], first: int) -> dict[str, int]:
    return {symbol: index for index, symbol in enumerate(symbols, first)}
