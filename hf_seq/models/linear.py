"""Matrix products on the CPU."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .backends import STOCK_FORWARDS, kernel, kernels_apply, kernels_infer
from .kernel_math import multiply

MIN_PRODUCTS = 1 << 23  # Below it, a call to oneDNN costs more than it saves.
MIN_KERNEL_PRODUCTS, MAX_KERNEL_ROWS = 3 << 16, 24
MIN_ROWS = 4
_NO_BIAS = np.empty(0, np.float32)
_CPU_CAPABILITIES: Any = getattr(torch.cpu, "get_capabilities", dict)()
# Other processors emulate it, slowly, and their LSTM crashes on it.
HAS_BFLOAT16 = any(_CPU_CAPABILITIES.get(name) for name in ("avx512_bf16", "amx_bf16"))


def _pack_onednn_weight(weight: Tensor, row_count: int) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), row_count)


def _run_onednn_linear(rows: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")


@cache
def has_onednn_linear(dtype: torch.dtype) -> bool:
    """Return whether torch's private oneDNN operators exist and compute a small product of `dtype` correctly.

    This file is copied into checkpoints, so it must run on torch releases that change or remove them.
    """
    rows = torch.arange(12, dtype=dtype, device="cpu").view(MIN_ROWS, 3)
    weight = rows[1:3] - 5
    expected = (rows[:, None] * weight).sum(2)
    try:
        layouts = (weight, weight.T.contiguous().T, _pack_onednn_weight(weight, MIN_ROWS))
        return all(torch.equal(_run_onednn_linear(rows, layout), expected) for layout in layouts)
    except (AttributeError, RuntimeError, TypeError):
        return False


def autocast_dtype(full: torch.dtype) -> torch.dtype:
    """For products on the CPU that autocast does not reach: bfloat16 if it is asked for and faster."""
    is_wanted = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    return torch.bfloat16 if is_wanted and HAS_BFLOAT16 else full


def round_size(size: int) -> int:
    """Up to one of four sizes in each octave. oneDNN compiles a kernel for each shape, which takes a millisecond."""
    step = 1 << max(0, size.bit_length() - 3)
    return -(-size // step) * step


class Multiplier:
    """`rows @ matrix` on the CPU without gradients, by oneDNN, which on AMD is twice as fast as MKL.

    `usual_rows` is given for a matrix that is used many times, and is then laid out for that once.
    The product is taken in the matrix's type, and returned in that of the rows.
    """

    def __init__(self, matrix: Tensor, usual_rows: int = 0) -> None:
        self.weight, self.packed, self.array = matrix.detach().T, None, None
        if usual_rows and are_few(usual_rows) and kernels_apply(matrix):
            self.array = self.weight.contiguous().numpy()
        elif usual_rows >= MIN_ROWS and has_onednn_linear(matrix.dtype):
            self.packed = _pack_onednn_weight(self.weight, usual_rows)

    def __call__(self, rows: Tensor) -> Tensor:
        if rows.dim() != 2 or rows.shape[1] != self.weight.shape[1]:
            raise ValueError(f"Cannot multiply shapes {tuple(rows.shape)} and {tuple(self.weight.shape[::-1])}.")
        if self.array is not None:
            return torch.from_numpy(linear_kernel(rows.numpy(), self.array, _NO_BIAS))
        is_large = len(rows) * self.weight.numel() >= MIN_PRODUCTS and has_onednn_linear(self.weight.dtype)
        cast = rows.to(self.weight.dtype)
        if self.packed is None and not is_large:
            return (cast @ self.weight.T).to(rows.dtype)
        weight = self.weight if self.packed is None else self.packed
        return _run_onednn_linear(cast, weight).to(rows.dtype)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` for matrices, by `Multiplier` where it applies."""
    is_float32 = left.dtype == right.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if left.is_cpu and is_float32 and left.dim() == right.dim() == 2 and not torch.compiler.is_compiling():
        return _Product.apply(left, right)
    return left @ right


def are_few(rows: int) -> bool:
    """Whether `linear_kernel`, with its one thread, is faster on so many rows than torch with all of its own."""
    return rows * torch.get_num_threads() <= MAX_KERNEL_ROWS


def matches_linear_layer(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Return whether the operands are float32 and need no broadcasting, as `linear_kernel` requires."""
    if inputs.dim() < 2 or weight.shape[1:] != inputs.shape[-1:]:
        return False
    if bias is not None and (bias.shape != weight.shape[:1] or bias.dtype != torch.float32):
        return False
    return inputs.dtype == weight.dtype == torch.float32


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, by a kernel for a few rows, and by `product` if it is large."""
    if (
        not inputs.is_cpu
        or torch.compiler.is_compiling()
        or (products := inputs.numel() * weight.shape[0]) < MIN_KERNEL_PRODUCTS
        or not matches_linear_layer(inputs, weight, bias)
    ):
        return nn.functional.linear(inputs, weight, bias)
    if kernels_infer(inputs) and are_few(inputs.shape[:-1].numel()):
        rows = inputs.contiguous().numpy(force=True).reshape(-1, inputs.shape[-1])
        found = linear_kernel(rows, weight.numpy(force=True), _NO_BIAS if bias is None else bias.numpy(force=True))
        return torch.from_numpy(found.reshape(*inputs.shape[:-1], -1))
    if products < MIN_PRODUCTS:
        return nn.functional.linear(inputs, weight, bias)
    outputs = product(inputs.flatten(0, -2), weight.T)
    return (outputs if bias is None else outputs.add_(bias.to(outputs.dtype))).unflatten(0, inputs.shape[:-1])


@kernel
def linear_kernel(rows: Any, weight: Any, bias: Any) -> Any:
    outputs = np.empty((len(rows), len(weight)), np.float32)
    multiply(rows, weight, outputs)
    for row in range(len(rows)):
        for unit in range(len(bias)):
            outputs[row, unit] += bias[unit]
    return outputs


class Dense(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


STOCK_FORWARDS.add(Dense.forward)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        return Multiplier(right)(left)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right = context.saved_tensors
        gradient = gradient.contiguous()
        return _Product.apply(gradient, right.T), _Product.apply(left.T, gradient)
