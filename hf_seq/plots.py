from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .errors import InputError


def save_figure(figure: Figure, path: Path) -> None:
    try:
        figure.savefig(path, dpi=100)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None


def draw_weights(axes: Axes, weights: Any, rows: list[str], columns: list[str]) -> None:
    """A heat map of as much of `weights` as has labels."""
    image = axes.imshow(weights[: len(rows), : len(columns)], "Blues", vmin=0)
    axes.set_xticks(range(len(columns)), columns, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(range(len(rows)), rows, fontsize=8, parse_math=False)
    axes.figure.colorbar(image, shrink=0.7)


def plot_training_curve(history: list[dict[str, Any]], score_names: dict[str, str], best_step: int, path: Path) -> None:
    """The training loss beside the validation scores, with the kept checkpoint marked."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    losses, scores = figure.subplots(1, 2, sharex=True)
    for axes, lines in ((losses, {"loss": "Loss"}), (scores, {f"eval_{k}": title for k, title in score_names.items()})):
        for name, title in lines.items():
            if points := [(entry["step"], entry[name]) for entry in history if name in entry]:
                axes.plot(*zip(*points, strict=True), marker=".", label=title)
        axes.axvline(best_step, color="grey", linestyle=":", label="Kept checkpoint")
        axes.set_xlabel("Step")
        axes.grid(alpha=0.3)
    losses.set_title("Training loss")
    if any(entry.get("loss", 0) > 0 for entry in history):
        losses.set_yscale("log")
    scores.set_title("Validation")
    figure.legend(*scores.get_legend_handles_labels(), loc="outside right upper", fontsize="small")
    figure.savefig(path, dpi=90)
