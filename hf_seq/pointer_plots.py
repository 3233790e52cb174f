"""A pointer network's answer beside its attention."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .plots import save_figure
from .problems import Instance, Problem
from .problems.distances import on_plane

MAX_LABELLED_POINTS = 40
MAX_TICKS = 60
LEAST_SHOWN = 1e-3  # Of the pointer's probabilities.
MAX_MAP_SIDE = 600


def plot_answer(
    problem: Problem, instance: Instance, answer: dict[str, Any], choices: np.ndarray, attention: np.ndarray, path: Path
) -> None:
    """`attention` has a row for each of the network's greedy `choices`, with the end first and then each point."""
    points, indices = on_plane(instance), np.array(answer["indices"], dtype=np.int64)
    has_path = problem.structure in ("tour", "ring")
    figure = Figure(figsize=(5.2 * (2 + has_path), 5), layout="constrained")
    first, *middle, last = figure.subplots(1, 2 + has_path)
    names = instance.point_names or list(map(str, range(len(points))))
    _draw_answer(first, problem.structure, points, indices, names)
    first.set_title(_title(problem, answer))
    for axes in middle:
        _draw_attention_lines(axes, points, choices, attention)
    _draw_attention_map(last, choices, attention)
    if points is not instance.points:
        # A map's projected coordinates are not the user's.
        for axes in (first, *middle):
            axes.set(xticks=[], yticks=[])
    if instance.name:
        figure.suptitle(" ".join(instance.name.split())[:100], parse_math=False)
    save_figure(figure, path)


def _title(problem: Problem, answer: dict[str, Any]) -> str:
    if "length" in answer:
        length = f"{answer['length']:,}" if isinstance(answer["length"], int) else f"{answer['length']:,.6g}"
        kind = "Polished tour" if "network_length" in answer else "Tour"
        return f"{kind} of length {length} {answer.get('unit', '')}".strip()
    things = {"ring": "corners", "triples": "triangles"}.get(problem.structure, "items")
    status = {True: "Repaired", False: "Verified"}[answer["repaired"]] if "repaired" in answer else "The network's"
    return f"{status} prediction: {len(answer['indices'])} {things}"


def _draw_answer(axes: Axes, structure: str, points: np.ndarray, indices: np.ndarray, names: Sequence[str]) -> None:
    if points.shape[1] == 1:
        axes.plot(points[indices, 0], marker=".")
        axes.set(xlabel="Place in the answer", ylabel="Value")
        return
    plane = points[:, :2]
    if structure == "triples":
        axes.add_collection(PolyCollection(list(plane[indices]), facecolor=("C0", 0.15), edgecolor="C0", linewidth=0.8))
    elif structure in ("tour", "ring"):
        axes.fill(*plane[indices].T, facecolor=("C0", 0.15 * (structure == "ring")), edgecolor="C0", linewidth=1.3)
    else:
        axes.plot(*plane[indices].T, marker="o", linestyle="none" if structure == "subset" else "-", markersize=9)
        axes.set(xlabel="First feature", ylabel="Second feature")
    _draw_points(axes, plane, names)
    if structure in ("tour", "ring", "triples"):
        axes.set_aspect("equal", adjustable="datalim")


def _draw_points(axes: Axes, plane: np.ndarray, names: Sequence[object]) -> None:
    axes.scatter(plane[:, 0], plane[:, 1], s=min(14, 3000 / len(plane)), color="black", linewidth=0, zorder=3)
    for name, point in zip(names, plane if len(plane) <= MAX_LABELLED_POINTS else [], strict=False):
        label = " ".join(str(name).split())[:30]
        axes.annotate(label, tuple(point), xytext=(3, 3), textcoords="offset points", fontsize=7, parse_math=False)


def _draw_attention_lines(axes: Axes, points: np.ndarray, choices: np.ndarray, attention: np.ndarray) -> None:
    """From each point chosen, a line to every point that the next step considered."""
    weights = attention[1 : len(choices) + 1, 1:]
    steps, targets = np.nonzero(weights > 10 * LEAST_SHOWN)
    is_taken = targets == np.roll(choices, -1)[steps]
    strengths = weights[steps, targets].clip(max=1) ** 0.5
    colours = [("C0" if taken else "C3", strength) for taken, strength in zip(is_taken, strengths, strict=True)]
    segments = np.stack([points[choices[steps]], points[targets]], axis=1)
    axes.add_collection(LineCollection(list(segments), colors=colours, linewidths=2 * strengths))
    _draw_points(axes, points, range(len(points)))
    axes.plot(*points[choices[0]], marker="o", markersize=10, fillstyle="none", color="C2", markeredgewidth=2)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_title("Greedy pointer: taken (blue), also weighed (red)")


def _downsample_axis(attention: np.ndarray, axis: int) -> np.ndarray:
    """Shrink `axis` to at most `MAX_MAP_SIDE` by max pooling, which preserves each step's peak."""
    size = attention.shape[axis]
    return np.maximum.reduceat(attention, np.arange(0, size, -(-size // MAX_MAP_SIDE)), axis)


def _draw_attention_map(axes: Axes, choices: np.ndarray, attention: np.ndarray) -> None:
    order = list(dict.fromkeys([*choices.tolist(), *range(attention.shape[1] - 1)]))
    num_steps, num_columns = attention.shape
    extent = (-0.5, num_columns - 0.5, num_steps - 0.5, -0.5)
    shown = _downsample_axis(attention, 0)
    shown = _downsample_axis(shown[:, [*(index + 1 for index in order), 0]], 1)
    image = axes.imshow(
        shown.clip(min=LEAST_SHOWN),
        "Blues",
        LogNorm(LEAST_SHOWN, 1),
        aspect="auto",
        interpolation="none",
        extent=extent,
    )
    named = range(0, len(order), -(-len(order) // MAX_TICKS) * (1 + 2 * (len(order) > MAX_TICKS)))
    axes.set_xticks([*named, len(order)], [*(str(order[at]) for at in named), "end"], fontsize=6, rotation=90)
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set(xlabel="Point, in the order first chosen", ylabel="Step", title="Greedy pointer: attention")
    axes.figure.colorbar(image, label="Probability")
