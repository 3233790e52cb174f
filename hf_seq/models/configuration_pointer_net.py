from typing import Literal

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from .options import check_least, check_rates, option

MAX_DEFAULT_COORDINATES = 4


@strict
class PointerNetConfig(PreTrainedConfig):
    """A network that points into a set of feature vectors. The defaults are those of Vinyals et al. (2015)."""

    model_type = "pointer_net"
    keys_to_ignore_at_inference = ["logits", "last_hidden_state"]  # noqa: RUF012

    problem: Literal["pointer", "tsp", "hull", "delaunay", "sort"] = "pointer"  # Whose rules the pipeline follows.
    input_size: int = 2
    num_points: int | None = None  # The one size that a seq2seq baseline serves.
    # For `scaling="standard"`. As weights they would be rounded, which a time stamp does not survive.
    feature_means: list[float | int] | None = None
    feature_deviations: list[float | int] | None = None

    structure: Literal["permutation", "tour", "selection", "subset", "ring", "triples"] = option(
        "permutation", "What an answer may be."
    )
    architecture: Literal["lstm", "attention", "seq2seq", "seq2seq_attention"] = option(
        "lstm", "The paper's pointer network, the stronger form, or one of the paper's baselines."
    )
    hidden_size: int = option(256, "Width of a point's state.")
    num_hidden_layers: int = option(1, "Encoder layers, and an LSTM decoder's. The attention form may have none.")
    scaling: Literal["box", "standard", "none"] = option(
        "box", "Fit each instance into the unit box, standardise each feature as in the training data, or neither."
    )
    constrain_training: bool = option(True, "Leave forbidden choices out of the softmax in training too.")
    policy_starts: int = option(0, "Train tours without labels, by policy gradient over this many starts.")

    num_attention_heads: int = option(4, "Attention form: heads, where every point attends to all.")
    num_neighbours: int = option(0, "Attention form: attend to this many nearest points only. 0 for all.")
    link_size: int = option(32, "Attention form: width of the state kept for each link to a neighbour.")
    pointer_size: int = option(48, "Attention form: width of the layers that score a candidate.")
    num_candidates: int = option(0, "Attention form: score this many nearest points fully, the rest by distance.")
    num_coordinates: int | None = option(None, "Attention form: leading features that are a position. Default: 4.")
    dropout: float | int = option(0.0, "Attention form: dropout in the encoder.")

    @property
    def coordinate_size(self) -> int:
        return min(self.input_size, self.num_coordinates or MAX_DEFAULT_COORDINATES)

    @property
    def scores_end(self) -> bool:
        """Otherwise the structure alone decides when an answer ends."""
        return self.structure not in ("permutation", "tour", "ring") or not self.constrain_training

    def validate_sizes(self) -> None:
        least = dict.fromkeys(("input_size", "hidden_size", "num_attention_heads", "link_size", "pointer_size"), 1)
        least |= {"num_neighbours": 0, "num_candidates": 0, "num_hidden_layers": int(self.architecture != "attention")}
        check_least(self, least | {"num_coordinates": 1})
        if self.architecture == "attention" and self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads.")
        if self.architecture.startswith("seq2seq") and not self.num_points:
            raise ValueError("A seq2seq baseline has a softmax of fixed size, so it needs num_points.")

    def validate_scaling(self) -> None:
        lengths = {len(own or []) for own in (self.feature_means, self.feature_deviations)}
        if self.scaling == "standard" and (lengths != {self.input_size} or 0 in (self.feature_deviations or [])):
            raise ValueError("Standard scaling needs feature_means, and feature_deviations above 0, for each feature.")

    def validate_training(self) -> None:
        check_rates(self, "dropout")
        if self.policy_starts and (self.policy_starts < 2 or self.structure != "tour" or not self.constrain_training):
            raise ValueError("policy_starts must be at least 2, and is for tours with constrain_training.")
