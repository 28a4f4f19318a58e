"""Hard monotonic attention (Aharoni and Goldberg 2017), as Upadhyay et al. (2018) use it to transliterate.

A pointer rests on one source symbol. At each step the decoder writes a symbol, moves the pointer one place
on, or ends the word. Training pairs are aligned first, so the whole path of the pointer is known, and each
of the three recurrent layers runs over its sequence in one call. On the CPU a GRU is trained through
`training`; `loss` serves accelerators, LSTM cells and large models.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from ...examples import Example, Source, Symbols
from ...runtime import uses_kernels
from ..base import Model, Vocabulary, chunks, steps_per_check
from ..settings import HardAttentionSettings
from .aligner import align

logger = logging.getLogger(__name__)

# Source numbers. Unknown symbols and padding share a vector that stays zero.
UNKNOWN, SOURCE_START, SOURCE_END, FIRST_SYMBOL = range(4)
# Action numbers. Nothing follows END, so it also stands for "no action yet".
END, STEP, FIRST_WRITE = range(3)

_WORDS_PER_BATCH = 1024
# The compiled GRU takes one word at a time. Past this batch size times hidden size squared, it gains little.
_LARGEST_COMPILED_STEP = 2**16


class Item(NamedTuple):
    """A training pair, as the actions that turn its source into its target."""

    # [2, source]: the numbers, and the numbers reversed for the backward encoder.
    source: torch.Tensor
    # [actions] each:
    actions: torch.Tensor
    previous_actions: torch.Tensor
    places: torch.Tensor
    places_from_end: torch.Tensor
    # Each action's share of the pair's loss, which is the mean over its actions.
    shares: torch.Tensor


class _Words(NamedTuple):
    indices: Sequence[int]
    sources: torch.Tensor  # [words, 2, longest source]
    starts: torch.Tensor  # [words]
    ends: torch.Tensor  # [words]


class HardAttention(Model[HardAttentionSettings, Item]):
    def __init__(self, settings: HardAttentionSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        symbols, tags, targets = vocabulary["source"], vocabulary["tags"], vocabulary["target"]
        self._symbol_numbers = {symbol: number for number, symbol in enumerate(symbols, FIRST_SYMBOL)}
        self._tag_numbers = {tag: number for number, tag in enumerate(tags, FIRST_SYMBOL + len(symbols))}
        self._write_actions = {symbol: action for action, symbol in enumerate(targets, FIRST_WRITE)}

        layer = nn.GRU if settings.cell == "gru" else nn.LSTM
        hidden, actions = settings.hidden_size, FIRST_WRITE + len(targets)
        self.source_embedding = nn.Embedding(
            FIRST_SYMBOL + len(symbols) + len(tags), settings.embedding_size, padding_idx=UNKNOWN
        )
        # Two layers in place of a bidirectional one: fed reversed words, neither needs packing or masks.
        self.forward_encoder = layer(settings.embedding_size, hidden, batch_first=True)
        self.backward_encoder = layer(settings.embedding_size, hidden, batch_first=True)
        self.action_embedding = nn.Embedding(actions, settings.action_embedding_size)
        self.decoder = layer(settings.action_embedding_size + 2 * hidden, 2 * hidden, batch_first=True)
        self.output = nn.Linear(2 * hidden, actions)

    def _numbers(self, source: Source) -> torch.Tensor:
        """[2, source], forwards and backwards. Tags go before the start symbol, where no pointer rests."""
        numbers = [
            *(self._tag_numbers.get(tag, UNKNOWN) for tag in source.tags),
            SOURCE_START,
            *(self._symbol_numbers.get(symbol, UNKNOWN) for symbol in source.symbols),
            SOURCE_END,
        ]
        return torch.tensor([numbers, numbers[::-1]], device=self.device)

    def training_items(self, train: Sequence[Example]) -> list[Item]:
        alignments = align([(example.source.symbols, example.answers[0]) for example in train])
        items = [self._item(example, reads) for example, reads in zip(train, alignments, strict=True)]
        longest = max(len(item.actions) for item in items) - 1
        if longest > self.settings.max_actions:
            logger.warning(
                "A training pair takes %d actions, but decoding stops after %d. Use --set max_actions=%d.",
                *(longest, self.settings.max_actions, 2 * longest),
            )
        return items

    def _item(self, example: Example, reads: Sequence[int]) -> Item:
        source = self._numbers(example.source)
        start, end = len(example.source.tags), source.shape[1] - 1
        writes = [self._write_actions[symbol] for symbol in example.answers[0]]
        actions: list[int] = []
        places: list[int] = []
        place = start
        for action, goal in zip([*writes, END], [*(start + read for read in reads), end], strict=True):
            actions += [STEP] * (goal - place) + [action]
            places += range(place, goal + 1)
            place = goal
        numbers = [actions, [END, *actions[:-1]], places, [end - place for place in places]]
        shares = torch.full((len(actions),), 1 / len(actions), device=self.device)
        return Item(source, *torch.tensor(numbers, device=self.device), shares)  # type: ignore[call-arg]

    def _encode(self, sources: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """[words, 2, source] to each encoder's states in its own reading order, [words, source, hidden]."""
        forwards, backwards = self.source_embedding(sources).unbind(1)
        return self.forward_encoder(forwards)[0], self.backward_encoder(backwards)[0]

    def loss(self, batch: Sequence[Item]) -> torch.Tensor:
        sources, actions, previous, places, places_from_end, shares = map(_padded, zip(*batch, strict=True))
        forwards, backwards = self._encode(sources)
        inputs = [self.action_embedding(previous), _at(forwards, places), _at(backwards, places_from_end)]
        states, _ = self.decoder(torch.cat(inputs, dim=2))  # [words, actions, 2 hidden]
        losses = nn.functional.cross_entropy(
            self.output(states.flatten(0, 1)), actions.flatten(), reduction="none"
        )
        return losses.dot(shares.flatten() / len(batch))

    def backward(self, batch: Sequence[Item]) -> torch.Tensor | float:
        small = len(batch) * self.settings.hidden_size**2 <= _LARGEST_COMPILED_STEP
        if small and self.settings.cell == "gru" and uses_kernels(batch[0].source.device):
            return _compiled_backward()(self, batch)
        return super().backward(batch)

    def prepare(self, sources: Sequence[Source]) -> list[_Words]:
        by_length = sorted(range(len(sources)), key=lambda index: len(sources[index].symbols))
        batches = []
        for indices in chunks(by_length, _WORDS_PER_BATCH):
            numbers = [self._numbers(sources[index]) for index in indices]
            starts = torch.tensor([len(sources[index].tags) for index in indices], device=self.device)
            ends = torch.tensor([word.shape[1] - 1 for word in numbers], device=self.device)
            batches.append(_Words(indices, _padded(numbers), starts, ends))
        return batches

    @torch.no_grad()
    def decode_with_chances(self, prepared: Sequence[_Words]) -> list[tuple[Symbols, float]]:
        outputs: dict[int, tuple[Symbols, float]] = {}
        for words in prepared:
            taken, chances = self._act(words)
            for index, actions, chance in zip(words.indices, taken.tolist(), chances.tolist(), strict=True):
                outputs[index] = self._written(actions), chance
        return [outputs[index] for index in range(len(outputs))]

    def _act(self, words: _Words) -> tuple[torch.Tensor, torch.Tensor]:
        """Each word's greedy actions, [words, steps], padded with END, and their probability."""
        forwards, backwards = self._encode(words.sources)
        places, ends = words.starts, words.ends
        rows = torch.arange(len(places), device=self.device)
        actions, state = torch.full_like(rows, END), None
        taken = rows.new_full((len(rows), self.settings.max_actions), END)
        chances = forwards.new_ones(len(rows))
        ended, interval = torch.zeros_like(rows, dtype=torch.bool), steps_per_check(self.device)
        for step in range(self.settings.max_actions):
            inputs = [self.action_embedding(actions), forwards[rows, places], backwards[rows, ends - places]]
            states, state = self.decoder(torch.cat(inputs, dim=1)[:, None], state)  # [rows, 1, 2 hidden]
            logits = self.output(states[:, 0])
            taken[rows, step] = actions = logits.argmax(1).masked_fill_(ended, END)
            chances[rows] *= logits.softmax(1).amax(1).masked_fill_(ended, 1)
            places, ended = torch.minimum(places + (actions == STEP), ends), actions == END
            if (step + 1) % interval:
                continue
            going = (~ended).nonzero()[:, 0]
            if not len(going):
                return taken[:, :step], chances
            if len(going) < len(rows):  # Finished words leave the batch.
                rows, actions, places, ends, ended = (
                    part[going] for part in (rows, actions, places, ends, ended)
                )
                state = (
                    tuple(part[:, going] for part in state) if isinstance(state, tuple) else state[:, going]
                )
        return taken, chances

    def _written(self, actions: Sequence[int]) -> Symbols:
        symbols = self.vocabulary["target"]
        return tuple([symbols[action - FIRST_WRITE] for action in actions if action >= FIRST_WRITE])

    # The plain versions: one word, and one call of the decoder for each action.

    def _encode_one(self, numbers: torch.Tensor) -> torch.Tensor:
        """[2, source] to [source, 2 hidden]."""
        forwards, backwards = self.source_embedding(numbers)
        return torch.cat(
            [self.forward_encoder(forwards)[0], self.backward_encoder(backwards)[0].flip(0)], dim=1
        )

    def loss_one(self, item: Item) -> torch.Tensor:
        encoded = self._encode_one(item.source)
        previous, state, losses = torch.tensor(END, device=self.device), None, []
        for action, place in zip(item.actions, item.places.tolist(), strict=True):
            output, state = self.decoder(
                torch.cat([self.action_embedding(previous), encoded[place]])[None], state
            )
            losses.append(nn.functional.cross_entropy(self.output(output[0]), action))
            previous = action
        return torch.stack(losses).mean()

    @torch.no_grad()
    def decode_one(self, source: Source) -> Symbols:
        encoded = self._encode_one(self._numbers(source))
        place, action, state, actions = len(source.tags), END, None, []
        for _ in range(self.settings.max_actions):
            inputs = torch.cat([self.action_embedding.weight[action], encoded[place]])
            output, state = self.decoder(inputs[None], state)
            action = int(self.output(output[0]).argmax())
            if action == END:
                break
            if action == STEP:
                place = min(place + 1, len(encoded) - 1)
            actions.append(action)
        return self._written(actions)


@cache
def _compiled_backward() -> Callable[[HardAttention, Sequence[Item]], float]:
    """Imported once: at batch size 1, an import statement in each step would show."""
    from .training import backward

    return backward


def _padded(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """Stack tensors, filling their last dimension up with zeros."""
    if len(tensors) == 1:
        return tensors[0][None]
    if tensors[0].dim() == 1:
        return pad_sequence(list(tensors), batch_first=True)
    return pad_sequence([tensor.T for tensor in tensors], batch_first=True).mT


def _at(states: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """[words, source, hidden] at [words, actions] gives [words, actions, hidden]."""
    # Not `gather`: on CUDA its gradient is summed in no fixed order.
    return states[torch.arange(len(states), device=states.device)[:, None], places]
