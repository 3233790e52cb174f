"""The paper's pointer network: training beside a per-step loop, and decoding beside rl4co."""

from argparse import Namespace
from functools import partial

import torch
from timing import against, peer, seconds_by_turns

from hf_seq import PointerNetConfig, PointerNetModel

TRAINING_BATCHES = {20: 128, 50: 128, 200: 32}
DECODING_BATCHES = ((1, 20), (32, 1), (128, 1), (512, 1))  # The size, and how many in a turn.


def loop_loss(model: PointerNetModel, points: torch.Tensor, labels: torch.Tensor, fused_encoder: bool) -> torch.Tensor:
    """The same network under autograd, a step at a time with torch's LSTM cell. The keys are computed once."""
    net, rows = model.network, torch.arange(len(points))
    if fused_encoder:
        states, (hidden, cell) = net.encoder(points)
        state = (hidden[0], cell[0])
    else:
        state, outputs = (torch.zeros(len(points), model.config.hidden_size),) * 2, []
        for point in points.unbind(1):
            state = torch.lstm_cell(point, state, *net.encoder.parameters())
            outputs.append(state[0])
        states = torch.stack(outputs, 1)
    keys, fed = states @ net.key.weight.T, net.start.expand(len(points), -1)
    used, loss = torch.zeros(labels.shape, dtype=torch.bool), 0
    for label in labels.unbind(1):
        state = torch.lstm_cell(fed, state, *net.decoder.parameters())
        scores = torch.tanh(keys + (state[0] @ net.query.weight.T)[:, None]) @ net.v
        loss = loss + torch.nn.functional.cross_entropy(scores.masked_fill(used, -torch.inf), label)
        fed, used = points[rows, label], used.scatter(1, label[:, None], True)
    return loss / labels.shape[1]


def time_training() -> None:
    print("\n| Points | Batch | Ours, instances/s | Per-step loop | With a fused encoder |\n|---|---|---|---|---|")
    model = PointerNetModel(PointerNetConfig(scaling="none"))
    for size, batch in TRAINING_BATCHES.items():
        points, labels = torch.rand(batch, size, 2), torch.rand(batch, size).argsort(1)
        losses = [lambda: model(points, labels=labels).loss]  # noqa: B023
        losses += [partial(loop_loss, model, points, labels, fused) for fused in (False, True)]
        for loss in losses[1:]:
            torch.testing.assert_close(loss(), losses[0]())
        ours, *loops = seconds_by_turns([lambda loss=loss: loss().backward() for loss in losses], batch)
        cells = " | ".join(f"{1 / loop:,.0f} ({loop / ours:.1f}x)" for loop in loops)
        print(f"| {size} | {batch} | {1 / ours:,.0f} | {cells} |", flush=True)


def decode(model: PointerNetModel, batches: torch.Tensor) -> None:
    for points in batches:
        model.generate(points)


def time_decoding(peer_python: str) -> None:
    print("| Points | Width | Batched, instances/s | One at a time |\n|---|---|---|---|")
    cases = [(size, width) for width in (128, 256) for size in (20, 50, 100)]
    with peer(peer_python, "rl4co_peer.py", {"cases": cases, "batches": DECODING_BATCHES}) as theirs:
        for size, width in cases:
            model, times = PointerNetModel(PointerNetConfig(structure="tour", hidden_size=width)).eval(), []
            for batch, count in DECODING_BATCHES:
                ours = partial(decode, model, torch.rand(count, batch, size, 2))
                times.append(
                    seconds_by_turns([ours, theirs[f"{size} {width} {batch}"]], batch * count, 3 if batch < 512 else 1)
                )
            best = map(min, zip(*times, strict=True))
            print(f"| {size} | {width} | {against(*best)} | {against(*times[0])} |", flush=True)


def time_peers(arguments: Namespace) -> None:
    torch.manual_seed(0)
    if arguments.rl4co_python:
        time_decoding(arguments.rl4co_python)
    time_training()
