"""An NSE's compose layer has no activation, so it folds into the write LSTM's input weights."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from .linear import MIN_ROWS, Multiplier, are_few, product

USUAL_ROWS = 32


def _sources(layer: Any) -> tuple[Tensor, ...]:
    compose, write = layer.compose, layer.write
    return compose.weight, compose.bias, write.weight_ih, write.weight_hh, write.bias_ih, write.bias_hh


def fold(layer: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The write LSTM's gates as a matrix on the query, a matrix on the reads and the last output, and a bias."""
    compose, compose_bias, from_composed, from_output, *biases = _sources(layer)
    size, folded = from_output.shape[1], product(compose.to(dtype).T, from_composed.to(dtype).T)
    from_fed = torch.cat([folded[size:], from_output.to(dtype).T])
    return folded[:size], from_fed, from_composed @ compose_bias + biases[0] + biases[1]


class KeptFold:
    """For inference, where folding anew would cost as much as 200 words."""

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        self.dtype, self.sources = dtype, [own.numpy(force=True).copy() for own in _sources(layer)]
        *matrices, self.bias = fold(layer, dtype)
        self.from_queries, self.from_fed = map(_multipliers, matrices)

    def is_current(self, layer: Any, dtype: torch.dtype) -> bool:
        # By value, since a change through `.data` leaves no other trace.
        weights = (own.numpy(force=True) for own in _sources(layer))
        return dtype == self.dtype and all(map(np.array_equal, self.sources, weights))


def _multipliers(matrix: Tensor) -> Callable[[int], Multiplier]:
    """For a number of rows, one of three layouts, each made when it is first needed."""
    laid_out = cache(partial(Multiplier, matrix))
    return lambda rows: laid_out(1 if are_few(rows) else USUAL_ROWS if rows >= MIN_ROWS else 0)


_kept: WeakKeyDictionary[Any, KeptFold] = WeakKeyDictionary()


def kept_fold(layer: Any, dtype: torch.dtype) -> KeptFold:
    found = _kept.get(layer)
    if found is None or not found.is_current(layer, dtype):
        found = _kept[layer] = KeptFold(layer, dtype)
    return found
