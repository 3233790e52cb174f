"""The model card of a run, written from its results alone."""

import json
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from huggingface_hub import EvalResult, ModelCardData

from .data.holdout import FEW_EXAMPLES
from .models.hub_card import CARD_NAME, CURVE_NAME, Card
from .models.hub_legacy_card import CUSTOM_DATASET, DEFAULT_UTTERANCE
from .models.hub_paths import LOCAL_PATH
from .models.hub_source import hash_weights
from .plots import plot_training_curve
from .tasks import TASKS


def plain(text: Any) -> str:
    """Users' text, made inert in Markdown, HTML and tables."""
    line = " ".join(str(text).split())
    return re.sub(r"[&<>\\`*\[\]|#~$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", lambda mark: f"&#{ord(mark[0])};", line)


def literal(text: str) -> str:
    """A Python string on one line, which no content can make the end of its code block."""
    return json.dumps(text, ensure_ascii=not text.isprintable()).replace("`", "\\u0060")


def percent(values: float | str | Sequence[Any] | None, digits: int = 1, scale: int = 100) -> str:
    """One fraction, or the mean and standard deviation of several. A verdict such as FAIL stands for them all."""
    if not values and values != 0:
        return ""
    several: Any = [values] if isinstance(values, str) or not isinstance(values, Sequence) else values
    if verdicts := [value for value in several if isinstance(value, str)]:
        return verdicts[0]
    spread = f" ± {scale * statistics.stdev(several):.{digits}f}" if len(several) > 1 else ""
    return f"{scale * statistics.mean(several):z.{digits}f}{spread}"


def write_card(folder: Path, results: dict[str, Any], name: str, model_id: str) -> None:
    """Write the card and its training curve. If `folder` contains weights, the card records their digest.

    `model_id` is what the usage example loads. `name` is the title.
    """
    task = TASKS[results["task"]]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hf_seq"), undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"plain": plain, "literal": literal, "percent": percent}
    environment.filters["score"] = lambda values, name: (
        percent(values, task.plain_digits, scale=1) if name in task.plain_scores else percent(values)
    )
    environment.tests["at_size"] = lambda name, score: name.startswith(f"{score}@")
    shown = {name: title for name, title in task.score_names.items() if name in results["scores"]["validation"]}
    text = environment.get_template(task.template).render(
        results,
        metadata=_metadata(results, shown, name).to_yaml(),
        model_id=model_id,
        name=name,
        score_names=shown,
        role=_reported_role(results),
        curve=CURVE_NAME,
        default_utterance=DEFAULT_UTTERANCE,
        few_examples=FEW_EXAMPLES,
        study=results.get("study"),
        unit="Score" if set(shown) <= set(task.plain_scores) else "Percent",
    )
    card = Card.parse(text)
    if weights_paths := list(folder.glob("model*.safetensors")):
        card.mark_generated(hash_weights(weights_paths))
    (folder / CARD_NAME).write_text(card.to_markdown(), encoding="utf-8")
    drawn = {name: title for name, title in shown.items() if name not in task.plain_scores}
    plot_training_curve(results["history"], drawn or shown, results["best_step"], folder / CURVE_NAME)


def _reported_role(results: dict[str, Any]) -> str:
    return "test" if "test" in results["scores"] else "validation"


def _metadata(results: dict[str, Any], score_names: dict[str, str], name: str) -> ModelCardData:
    task, card = TASKS[results["task"]], results["card"]
    role = _reported_role(results)
    dataset = str(card.get("dataset") or results["data"]["test" if role == "test" else "train"]["source"])
    if dataset == LOCAL_PATH:
        dataset = CUSTOM_DATASET
    return ModelCardData(
        model_name=name,
        library_name="transformers",
        pipeline_tag=task.hub_task,
        tags=["hf-seq", task.config_class.model_type],
        language=card.get("language"),
        license=card.get("license"),
        eval_results=[
            EvalResult(
                task_type=task.hub_task,
                dataset_type=re.sub(r"[^a-z0-9]+", "-", dataset.lower()).strip("-") or CUSTOM_DATASET,
                dataset_name=dataset,
                dataset_split=role,
                metric_type=score,
                metric_name=title,
                metric_value=round(results["scores"][role][score], 4),
            )
            for score, title in score_names.items()
            if isinstance(results["scores"][role].get(score), float)
        ],
    )
