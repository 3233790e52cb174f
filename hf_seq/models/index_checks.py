"""Validation of the integer tensors that kernels use as array indices."""

import numpy as np
import torch
from torch import Tensor

from .backends import kernel, kernels_apply

INDEX_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def validate_indices(name: str, indices: Tensor, size: int) -> Tensor:
    """Return `indices` as a contiguous int64 tensor.

    Raises:
        ValueError: if `indices` does not have an integer dtype.
        IndexError: if a value is outside `range(size)`. Values are checked on the CPU only: no kernel runs on
            another device, and reading them there would force a synchronization.
    """
    if indices.dtype != torch.int64:
        if indices.dtype not in INDEX_DTYPES:
            raise ValueError(f"{name} must have an integer dtype, got {indices.dtype}.")
        indices = indices.long()
    indices = indices.contiguous()
    if kernels_apply(indices):
        is_valid = _are_in_range(indices.numpy(), size)
    else:
        is_valid = torch.compiler.is_compiling() or not indices.is_cpu or not _is_out_of_range(indices, size).any()
    if not is_valid:
        value = indices[_is_out_of_range(indices, size)][0].item()
        raise IndexError(f"{name} must be in the range [0, {size}), got {value}.")
    return indices


def _is_out_of_range(indices: Tensor, size: int) -> Tensor:
    return (indices < 0) | (indices >= size)


@kernel
def _are_in_range(indices: np.ndarray, size: int) -> bool:
    invalid_count = 0
    for index in indices.ravel():
        invalid_count += (index < 0) | (index >= size)
    return invalid_count == 0
