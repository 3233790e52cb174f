"""The switch between Numba kernels, which serve the CPU, and the torch forms that serve everything else."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

try:
    import numba

    HAS_NUMBA = True
except ImportError:
    HAS_NUMBA = False

BACKENDS = ("numba", "reference")
BACKEND = os.environ.get("HF_SEQ_BACKEND") or ("numba" if HAS_NUMBA else "reference")
if BACKEND not in BACKENDS:
    raise ValueError(f"HF_SEQ_BACKEND must be one of {', '.join(BACKENDS)}, got {BACKEND!r}.")
if BACKEND == "numba" and not HAS_NUMBA:
    raise ValueError("HF_SEQ_BACKEND=numba requires the numba package.")

# The `forward` methods whose results a fast path can compute from the layer's weights.
STOCK_FORWARDS: set[Callable[..., Any]] = {
    layer_class.forward for layer_class in (nn.Linear, nn.RNN, nn.LSTM, nn.LSTMCell, nn.Embedding, nn.EmbeddingBag)
}


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile `function` on its first call, and cache the result on disk if a cache directory is writable."""
    if not HAS_NUMBA:
        return function
    compile_function = partial(numba.njit, fastmath=True, nogil=True, error_model="numpy", **options)
    try:
        return compile_function(cache=True)(function)
    except RuntimeError:  # Numba found no writable cache directory.
        return compile_function(cache=False)(function)


def viewing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that makes no new array, and so need not count references, which costs an atomic step for each view."""
    return kernel(function, _nrt=False)


def kernels_apply(tensor: Tensor) -> bool:
    """Whether a kernel may stand in for torch on `tensor`. A compiler or exporter would not see the kernel's work."""
    return (
        BACKEND == "numba"
        and tensor.is_cpu
        and tensor.dtype in (torch.float32, torch.int64)
        and not torch.compiler.is_compiling()
    )


def kernels_infer(tensor: Tensor) -> bool:
    """Likewise for a kernel that has no backward pass, and no lower precision."""
    return not torch.is_grad_enabled() and kernels_apply(tensor) and not torch.is_autocast_enabled("cpu")


def has_hooks(module: nn.Module) -> bool:
    """Return whether a forward or backward hook is registered on `module` itself."""
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def are_unmodified(layers: Iterable[Any]) -> bool:
    """Return whether a fast path may read the weights of `layers` instead of calling them.

    An adapter or a quantizer replaces the class, pruning adds a hook, and offloading replaces `forward`.
    """
    registry = nn.modules.module
    if (
        registry._global_forward_hooks
        or registry._global_forward_pre_hooks
        or registry._global_backward_hooks
        or registry._global_backward_pre_hooks
    ):
        return False
    for layer in layers:
        if getattr(type(layer), "forward", None) not in STOCK_FORWARDS or "forward" in layer.__dict__:
            return False
        if has_hooks(layer):
            return False
    return True


def check_shape(name: str, tensor: Tensor, expected_shape: Sequence[int]) -> None:
    """Raise `ValueError` unless `tensor` has `expected_shape`. Kernels do not check their array bounds."""
    if tensor.shape != tuple(expected_shape):
        raise ValueError(f"{name} must have shape {tuple(expected_shape)}, got {tuple(tensor.shape)}.")


def reject_double_backward(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a `backward` that autograd cannot differentiate.

    With `once_differentiable`, `torch.autograd.grad` would silently omit its part of a second derivative.
    """

    @wraps(backward)
    def run_backward(context: Any, *gradients: Tensor | None) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "This model's CPU kernels do not support create_graph=True. For higher-order gradients, set the "
                "environment variable HF_SEQ_BACKEND=reference before importing the model."
            )
        return backward(context, *gradients)

    return run_backward


def aligned(*shape: int, zeroed: bool = True) -> np.ndarray:
    """Floats from torch's allocator. NumPy's start within a cache line, so that every wide store touches two."""
    return (torch.zeros if zeroed else torch.empty)(shape, dtype=torch.float32, device="cpu").numpy()
