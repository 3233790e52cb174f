"""Additive attention, `v . tanh(key + query)`, without a tensor of every key beside every query.

As `tanh(a + b) = 1 - 2 / (exp(2a) exp(2b) + 1)`, the kernels need one exponential for each key and each query,
and only a division for each pair.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .backends import aligned, check_shape, kernel, kernels_apply, reject_double_backward, viewing_kernel
from .kernel_math import exp

MAX_KERNEL_INPUT = 21  # Beyond it, the product of two exponentials could leave the range of float32.
KEYS_IN_CACHE = 16
CHUNK_ELEMENTS = 1 << 22


class AdditiveScores:
    """Scores any number of queries against `keys`, which are `(batch_size, num_keys, hidden_size)`."""

    def __init__(self, keys: Tensor, weights: Tensor) -> None:
        if keys.dim() != 3:
            raise ValueError(f"keys must have shape (batch_size, num_keys, hidden_size), got {tuple(keys.shape)}.")
        check_shape("weights", weights, keys.shape[2:])
        self.keys, self.weights = keys, weights
        self.exp_keys = _exponentials(keys) if weights.dtype == torch.float32 else None
        self.weight_array: Any = None if self.exp_keys is None else weights.detach().numpy()

    def __call__(self, queries: Tensor, wanted: Tensor) -> Tensor:
        """`(batch_size, num_queries, num_keys)`. Scores that are not `wanted` are arbitrary."""
        batch_size, num_keys, hidden_size = self.keys.shape
        check_shape("queries", queries, (batch_size, queries.shape[1], hidden_size))
        check_shape("The score mask", wanted, (batch_size, queries.shape[1], num_keys))
        exp_queries = None if self.exp_keys is None else _exponentials(queries)
        if exp_queries is not None:
            arrays = (self.exp_keys, exp_queries, self.weight_array, wanted.contiguous().numpy())
            if not torch.is_grad_enabled():
                return torch.from_numpy(_scores(*arrays))
            return _FusedScores.apply(self.keys, queries, self.weights, arrays)
        chunks = queries.split(max(1, CHUNK_ELEMENTS // max(1, self.keys.numel())), dim=1)
        if not torch.is_grad_enabled():
            return torch.cat([_plain_scores(self.keys, chunk, self.weights) for chunk in chunks], dim=1)
        recomputed = [checkpoint(_plain_scores, self.keys, own, self.weights, use_reentrant=False) for own in chunks]
        return torch.cat(recomputed, dim=1)


def _plain_scores(keys: Tensor, queries: Tensor, weights: Tensor) -> Tensor:
    return (keys[:, None] + queries[:, :, None]).tanh() @ weights


def _exponentials(values: Tensor) -> np.ndarray | None:
    """None if the kernels cannot serve `values`."""
    if not kernels_apply(values) or not values.is_floating_point():
        return None
    array = values.contiguous().numpy(force=True)
    powers = aligned(*array.shape, zeroed=False)
    return powers if _fill_exponentials(array.reshape(-1), powers.reshape(-1)) else None


class _FusedScores(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, keys: Tensor, queries: Tensor, weights: Tensor, arrays: tuple[np.ndarray, ...]) -> Tensor:
        context.arrays = arrays
        return torch.from_numpy(_scores(*arrays))

    @staticmethod
    @reject_double_backward
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients = tuple(aligned(*own.shape) for own in context.arrays[:3])
        _add_gradients(*context.arrays, gradient.contiguous().numpy(), gradients)
        for_keys, for_queries, for_weights = map(torch.from_numpy, gradients)
        scale = 4 * torch.from_numpy(context.arrays[2])
        return for_keys.mul_(scale), for_queries.mul_(scale), for_weights, None


@viewing_kernel
def _fill_exponentials(values: Any, powers: Any) -> Any:
    """Whether all `values` are in range. Sizes are compared by their bits, where NaN is the largest."""
    largest = np.int32(0)
    for at in range(len(values)):
        largest = max(largest, np.int32(np.float32(values[at]).view(np.int32) & 0x7FFFFFFF))
        powers[at] = exp(values[at] + values[at])
    return largest <= np.float32(MAX_KERNEL_INPUT).view(np.int32)


@kernel
def _scores(keys: np.ndarray, queries: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    scores, one, total = np.zeros(wanted.shape, np.float32), np.float32(1), weights.sum()
    for row in range(len(keys)):
        for step in range(queries.shape[1]):
            for column in range(keys.shape[1]):
                if wanted[row, step, column]:
                    part = np.float32(0)
                    for unit in range(len(weights)):
                        part += weights[unit] / (keys[row, column, unit] * queries[row, step, unit] + one)
                    scores[row, step, column] = total - 2 * part
    return scores


@viewing_kernel
def _add_gradients(keys: Any, queries: Any, weights: Any, wanted: Any, gradient: Any, gradients: Any) -> None:
    """With `r = 1 / (key * query + 1)`, the tanh is `1 - 2r` and its slope is `4r (1 - r)`. The caller adds the 4v."""
    for_keys, for_queries, for_weights = gradients
    one, two = np.float32(1), np.float32(2)
    for row in range(len(keys)):
        for first in range(0, keys.shape[1], KEYS_IN_CACHE):
            for step in range(queries.shape[1]):
                query, for_query = queries[row, step], for_queries[row, step]
                for column in range(first, min(first + KEYS_IN_CACHE, keys.shape[1])):
                    outer = gradient[row, step, column]
                    # Tinier gradients would only make denormal numbers, which are slow.
                    if wanted[row, step, column] and not abs(outer) < 1e-20:
                        key, for_key = keys[row, column], for_keys[row, column]
                        for unit in range(len(weights)):
                            r = one / (key[unit] * query[unit] + one)
                            inner = outer * r * (one - r)
                            for_key[unit] += inner
                            for_query[unit] += inner
                            for_weights[unit] += outer * (one - two * r)
