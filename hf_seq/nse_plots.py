"""What an NSE read: the paper's word association graph, and a heat map of the read weights."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .errors import InputError
from .models.configuration_nse import DOCUMENT_FORMS, PAIR_FORMS
from .models.words import CONTINUATION
from .plots import draw_weights, save_figure

MAX_WORDS = 60


def plot_reads(pipeline: Any, given: Any, verdict: str, path: Path) -> None:
    """Draws the first text that the word-level NSE reads: a pair's first text, or a document's longest sentence."""
    words, weights, which = trace_reads(pipeline, given)
    shown = words[:MAX_WORDS]
    side = max(5, 0.17 * len(shown))
    figure = Figure(figsize=(1.6 * side + 1, side), layout="constrained")
    graph, heat = figure.subplots(1, 2, width_ratios=(1, 2))
    _draw_associations(graph, shown, associations(weights)[:MAX_WORDS])
    draw_weights(heat, weights, shown, shown)
    heat.set(xlabel="Memory slot, by the word it began as", ylabel="Word being read", title="Read weights")
    notes = [verdict[:100], which, f"the first {MAX_WORDS} of {len(words)} words" * (len(words) > MAX_WORDS)]
    figure.suptitle("; ".join(filter(None, notes)), parse_math=False)
    save_figure(figure, path)


def trace_reads(pipeline: Any, given: Any) -> tuple[list[str], np.ndarray, str]:
    """The words, their read weights as the classifier computes them, and which part of the input they are."""
    model, tokenizer = pipeline.model, pipeline.tokenizer
    if model.config.word_encoder != "nse":
        raise InputError("This model's LSTM has no memory, so there are no reads to draw.")
    rows, _ = pipeline.encode([given])
    input_ids, traced = torch.tensor(rows, device=pipeline.device), []

    def trace(encoder: Any, inputs: tuple[Any, ...], _: Any) -> None:
        traced.append(encoder.forward(*inputs, keep_weights=True).read_weights[0])

    with torch.inference_mode(), model.nse.encoder.register_forward_hook(trace):
        model(input_ids)
        texts = model.nse.read(input_ids, None)
    words = [""] * len(texts.rows)
    for word, token in zip(texts.word_of_token[0].tolist(), tokenizer.convert_ids_to_tokens(rows[0]), strict=True):
        if word >= 0:
            words[word] += token.removeprefix(CONTINUATION) if words[word] else token
    first, count, which = 0, len(words), ""
    if model.config.form in PAIR_FORMS:
        count, which = int((texts.parts == 0).sum()), "the first text"
    elif model.config.form in DOCUMENT_FORMS and words:
        # Sentences are encoded longest first.
        lengths = model.nse.sentence_lengths(texts)
        first, count = int(lengths[: lengths.argmax()].sum()), int(lengths.max())
        which = f"the longest of {len(lengths)} sentences"
    weights = traced[0][0, :count, :count].float().cpu().numpy() if count else np.zeros((1, 1))
    return words[first : first + count] or [""], weights, which


def associations(weights: np.ndarray) -> np.ndarray:
    """For each word the slot that it read most, or the runner-up if that is its own."""
    return (weights - 2 * np.eye(len(weights))).argmax(1)


def _draw_associations(axes: Axes, words: list[str], targets: np.ndarray) -> None:
    for source, target in enumerate(targets):
        if source != target < len(words):
            style = {"arrowstyle": "-|>", "color": "C0" if target > source else "C1", "alpha": 0.8}
            curve = f"arc3,rad={-0.8 if target > source else 0.8}"
            axes.annotate("", (0, target), (0, source), arrowprops=style | {"connectionstyle": curve})
    axes.set(xlim=(0, 1), ylim=(len(words) - 0.5, -0.5), xticks=[], title="The slot read most")
    axes.set_yticks(range(len(words)), words, fontsize=9, parse_math=False)
    axes.spines[:].set_visible(False)
