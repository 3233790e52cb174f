from typing import TYPE_CHECKING, Any, ClassVar

from hf_seq.data.tsplib import format_tour

from .solvable import SolvableTask, generating_options

if TYPE_CHECKING:
    from datasets import Dataset


class TspTask(SolvableTask):
    name = "tsp"
    options_class = generating_options(10, 50, 50_000)
    attention_defaults: ClassVar = {
        "hidden_size": 64,
        "num_hidden_layers": 4,
        "num_neighbours": 8,
        "num_candidates": 12,
    }
    default_examples, learning_rate = 150_000, 0.006
    score_names: ClassVar = {"gap": "Gap to the best tour known", "accuracy": "Tours as short as the best known"}
    selection_score = "gap"
    error_scores = ("gap", "length")
    output_formats: ClassVar = {"tsplib": lambda given, answer: format_tour(given, answer["indices"], answer["length"])}

    def card_details(self, pipeline: Any, splits: dict[str, "Dataset"]) -> dict[str, Any]:
        from .tour_methods import compare_on

        methods = compare_on(pipeline, splits.get("test", splits["validation"]))
        return super().card_details(pipeline, splits) | {"methods": methods}
