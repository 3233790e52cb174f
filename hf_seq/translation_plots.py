"""Where a translator looked: its attention, and its encoder's and decoder's memory reads."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from .plots import draw_weights, save_figure

MAX_PIECES = 80


def trace_translation(pipeline: Any, text: str) -> tuple[dict[str, tuple[np.ndarray, list[str]]], list[str], int]:
    """For the text's first part: each map with its rows' pieces, the source's pieces, and the number of parts."""
    model, [parts] = pipeline.model, pipeline.parts_of([text])
    input_ids = torch.tensor(parts[:1] or [[model.config.eos_token_id]], device=pipeline.device)
    with torch.inference_mode():
        written = torch.tensor(pipeline._forward(input_ids, **pipeline.options)[0], device=pipeline.device)
        outputs = model(input_ids, labels=written, output_attentions=True)
    source, target = (
        [piece.replace("▁", " ") for piece in pipeline.tokenizer.convert_ids_to_tokens(ids[0].tolist())]
        for ids in (input_ids, written)
    )
    maps = {
        "Attention, mean of the heads": (outputs.cross_attentions, target),
        "The decoder's reads": (outputs.decoder_attentions, target),
        "The encoder's reads": (outputs.encoder_attentions, source),
    }
    found = {title: (own[0][0].mean(0).float().cpu().numpy(), rows) for title, (own, rows) in maps.items() if own}
    return found, source, len(parts)


def plot_translation(pipeline: Any, text: str, path: Path) -> None:
    maps, source, num_parts = trace_translation(pipeline, text)
    longest = max(len(rows) for _, rows in [*maps.values(), (None, source)])
    side = max(4, 0.17 * min(longest, MAX_PIECES) + 1)
    figure = Figure(figsize=(len(maps) * side + 1, side), layout="constrained")
    for axes, (title, (weights, rows)) in zip(figure.subplots(1, len(maps)), maps.items(), strict=True):
        draw_weights(axes, weights, rows[:MAX_PIECES], source[:MAX_PIECES])
        axes.set_title(title)
    notes = [
        f"The first of {num_parts} parts." * (num_parts > 1),
        f"Up to piece {MAX_PIECES}." * (longest > MAX_PIECES),
    ]
    figure.suptitle(" ".join(notes).strip())
    save_figure(figure, path)
