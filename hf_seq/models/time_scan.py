"""A loop over time that `torch.export` can trace for any sequence length."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

try:
    from torch._higher_order_ops import scan

    HAS_SCAN_OPERATOR = True
except ImportError:  # The operator is private. Only an export with a dynamic length needs it.
    HAS_SCAN_OPERATOR = False

State = tuple[Tensor, ...]
Step = Callable[[State, tuple[Tensor, ...]], tuple[State, Tensor]]


def scan_time_steps(step: Step, state: State, sequences: Sequence[Tensor]) -> Tensor:
    """Call `step` on each time step of `sequences`, and stack its outputs.

    Args:
        step: maps the state and one time step of each sequence to the next state and an output.
        state: the initial state.
        sequences: tensors of shape `(batch_size, num_steps, ...)`, with at least one step.

    Returns:
        The outputs, `(batch_size, num_steps, ...)`.
    """
    if HAS_SCAN_OPERATOR and torch.compiler.is_exporting():
        return _scan_with_operator(step, state, sequences)
    outputs = []
    for inputs in zip(*(sequence.unbind(1) for sequence in sequences), strict=True):
        state, output = step(state, inputs)
        outputs.append(output)
    return torch.stack(outputs, dim=1)


def _scan_with_operator(step: Step, state: State, sequences: Sequence[Tensor]) -> Tensor:
    def run_step(state: State, inputs: tuple[Tensor, ...]) -> tuple[State, Tensor]:
        state, output = step(state, inputs)
        return state, output.clone()  # The operator rejects an output that aliases the state.

    _, outputs = scan(run_step, state, tuple(sequence.transpose(0, 1) for sequence in sequences))
    return outputs.transpose(0, 1)
