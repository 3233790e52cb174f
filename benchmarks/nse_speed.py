"""The NSE layer beside a per-step autograd loop with the same weights."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import torch
from timing import against, seconds_by_turns

from hf_seq.models.nse import NSE

WIDTH, BATCH = 256, 32
Encoder = Callable[[], torch.Tensor]


def run_step_loop(nse: NSE, inputs: torch.Tensor) -> torch.Tensor:
    read = write = (torch.zeros_like(inputs[:, 0]),) * 2
    memory, outputs = inputs, []
    for word in inputs.unbind(1):
        read = torch.lstm_cell(word, read, *nse.read.parameters())
        weights = (read[0][:, None] @ memory.mT).softmax(-1)
        write = nse.write(nse.compose(torch.cat([read[0], (weights @ memory)[:, 0]], 1)), write)
        memory = (1 - weights.mT) * memory + weights.mT * write[0][:, None]
        outputs.append(write[0])
    return torch.stack(outputs, 1)


def run_nse_layer(nse: NSE, inputs: torch.Tensor) -> torch.Tensor:
    return nse(inputs, inputs.new_ones(inputs.shape[:2], dtype=torch.bool)).outputs


def saved_megabytes(encode: Encoder) -> float:
    """All that the backward pass is left with, weights too."""
    saved = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        encode().sum().backward()
    return sum(saved.values()) / 2**20


def time_layer(arguments: Namespace) -> None:
    torch.manual_seed(0)
    nse = NSE(WIDTH)
    print("| Tokens | Training, tokens/s | Inference, tokens/s | Kept for the backward pass, MB |\n|---|---|---|---|")
    for length in (25, 100, 300):
        inputs = (0.3 * torch.randn(BATCH, length, WIDTH)).requires_grad_()
        ours, theirs = partial(run_nse_layer, nse, inputs), partial(run_step_loop, nse, inputs)
        with torch.no_grad():
            torch.testing.assert_close(ours(), theirs())
        rivals, tokens = (ours, theirs), BATCH * length
        times = [
            seconds_by_turns([lambda own=own: own().sum().backward() for own in rivals], tokens),
            seconds_by_turns([torch.no_grad()(own) for own in rivals], tokens),
        ]
        memory = [saved_megabytes(own) for own in rivals]
        cells = " | ".join(against(*own) for own in times)
        print(f"| {length} | {cells} | {memory[0]:,.0f} against {memory[1]:,.0f} |", flush=True)
