"""The order of training examples, as a pure function of the seed and the position, so that a run can resume."""

import random
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

WINDOW_BATCHES = 32


class Examples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, indices: Iterable[int], rng: random.Random) -> tuple[Sequence[Any], Sequence[int]]:
        """The examples at `indices` and their lengths. Any variation comes from `rng`."""


class Epochs:
    """Shuffled epochs laid end to end, as batches of examples of similar length.

    `len` is the number of batches in one epoch, and epoch `e` starts at position `e * len`.
    With `even`, batches hold equal numbers of tokens, and `batch_size` examples only on average.
    """

    def __init__(self, examples: Examples, batch_size: int, seed: int, even: bool = False) -> None:
        self.examples, self.batch_size, self.seed, self.even = examples, batch_size, seed, even
        self._order: tuple[int, Any] = (-1, None)
        self._window: tuple[int, list[list[Any]]] = (-1, [])

    def __len__(self) -> int:
        return -(-len(self.examples) // self.batch_size)

    def __getitem__(self, position: int) -> list[Any]:
        offset = position % len(self) % WINDOW_BATCHES
        if self._window[0] != position - offset:
            self._window = (position - offset, self._draw_window(*divmod(position - offset, len(self))))
        return self._window[1][offset]

    def _draw_window(self, epoch: int, first_batch: int) -> list[list[Any]]:
        count, size = len(self.examples), self.batch_size
        if self._order[0] != epoch:
            self._order = (epoch, np.array(random.Random(f"{self.seed} epoch {epoch}").sample(range(count), count)))
        rng = random.Random(f"{self.seed} window {epoch * count + first_batch * size}")
        examples, lengths = self.examples.draw(
            self._order[1][first_batch * size :][: WINDOW_BATCHES * size].tolist(), rng
        )
        # An epoch's short last batch stays last, and is left out of the sort so that it holds no kind of example.
        whole = len(examples) - len(examples) % size
        by_length = sorted(range(whole), key=lengths.__getitem__)
        cuts = _even_cuts([lengths[at] for at in by_length], whole // size) if self.even else range(0, whole + 1, size)
        batches = [[examples[at] for at in by_length[first:last]] for first, last in pairwise(cuts)]
        rng.shuffle(batches)
        return [*batches, list(examples[whole:])]


def _even_cuts(lengths: Sequence[int], count: int) -> list[int]:
    """The edges of `count` runs of near-equal total length, none of them empty."""
    totals, cuts = list(accumulate(lengths)), [0]
    for done in range(1, count + 1):
        even = bisect(totals, totals[-1] * done // count)
        cuts.append(min(max(even, cuts[-1] + 1), len(lengths) - (count - done)))
    return cuts


@dataclass
class Shares:
    """One process's part of each batch, in a piece for each step of gradient accumulation.

    Batches do not depend on how they are shared out. Where one is too small to go round, a piece `is_filler`.
    """

    epochs: Epochs
    collator: Callable[[list[Any]], dict[str, Any]]
    num_steps: int
    rank: int
    num_processes: int

    def __len__(self) -> int:
        return len(self.epochs) * self.num_steps

    def __getitem__(self, position: int) -> dict[str, Any]:
        batch, step = self.epochs[position // self.num_steps], position % self.num_steps
        piece = batch[step * self.num_processes + self.rank :: self.num_steps * self.num_processes]
        return self.collator(piece or batch[:1]) | {"is_filler": not piece}
