"""Detection of the tagger's heads that a training loop leaves without gradients."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers.utils import logging

from .configuration_rnn_tagger import RnnTaggerConfig
from .hub_model import IGNORED

logger = logging.get_logger(__name__)

MIN_TOLERATED_GAP = 20  # Consecutive batches without intents.
EXTERNAL_LOSS_CAUSE = (
    "The loss was computed outside the model, as it is with label_smoothing_factor or compute_loss_func. "
    "Pass `labels` to the model and include `output.loss` in the loss, "
)


@dataclass
class IntentSupervision:
    """Whether the intent head is trained together with the encoder. If not, its intents are withdrawn from the config.

    Once a batch has trained the head, a gap is tolerated up to twice the longest earlier gap, since data can
    have intents in some batches only. A longer gap is a new training run on slots alone.
    """

    tolerated_gap: int = 0
    current_gap: int = 0

    def record_intent_batch(self, config: RnnTaggerConfig) -> None:
        self.tolerated_gap = max(self.tolerated_gap, MIN_TOLERATED_GAP, 2 * self.current_gap)
        self.current_gap = 0
        if not config.intents:
            config.intents = config.stale_intents
            config.stale_intents = []

    def record_slot_only_batch(self, config: RnnTaggerConfig) -> None:
        self.current_gap += 1
        if config.intents and self.current_gap > self.tolerated_gap:
            config.stale_intents = config.intents
            config.intents = []
            logger.warning_once(
                "The encoder is being trained without an intent loss. The model will predict no intents "
                "unless a later batch has `intent_ids`."
            )


@dataclass
class BackwardMonitor:
    """Checks which heads get a gradient from one forward pass in training mode."""

    config: RnnTaggerConfig
    supervision: IntentSupervision
    transitions: nn.Module | None
    intent_ids: Tensor | None
    trains_encoder: bool
    has_tag_loss: bool = False
    has_intent_loss: bool = False

    @torch.compiler.disable
    def watch_heads(self, scores: Tensor, intent_logits: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Return views of the heads' outputs, through which gradients are observed."""
        # Autograd runs later nodes first, so the hook of `scores` runs after the other hooks.
        if scores.requires_grad:
            scores = scores.view_as(scores)
            scores.register_hook(self._check_heads)
        if intent_logits is not None and intent_logits.requires_grad:
            intent_logits = intent_logits.view_as(intent_logits)
            intent_logits.register_hook(self._record_intent_gradient)
        else:
            self.intent_ids = None  # There is no intent head to train.
        return scores, intent_logits

    @torch.compiler.disable
    def watch_tag_losses(self, losses: Tensor) -> None:
        if losses.requires_grad:
            losses.register_hook(self._record_tag_gradient)

    def _has_intent_labels(self) -> bool:
        if self.intent_ids is None or self.config.intent_loss_weight == 0:
            return False
        return bool((self.intent_ids != IGNORED).any())

    def _record_tag_gradient(self, gradient: Tensor | None) -> None:
        self.has_tag_loss = True

    def _record_intent_gradient(self, gradient: Tensor | None) -> None:
        # With labels, the gradient can still be zero: for a single intent, or after underflow.
        if gradient is not None and (self._has_intent_labels() or gradient.any()):
            self.has_intent_loss = True
            self.supervision.record_intent_batch(self.config)

    def _check_heads(self, gradient: Tensor | None) -> None:
        crf_parameters = () if self.transitions is None else self.transitions.parameters()
        if not self.has_tag_loss and any(parameter.requires_grad for parameter in crf_parameters):
            raise RuntimeError(
                f"The CRF transitions get no gradient from a loss on `logits`. {EXTERNAL_LOSS_CAUSE}"
                "or build the model with crf=False, or freeze them with model.transitions.requires_grad_(False)."
            )
        if self.has_intent_loss:
            return
        if self._has_intent_labels():
            raise RuntimeError(
                f"The batch has `intent_ids`, but the intent head gets no gradient. {EXTERNAL_LOSS_CAUSE}"
                "or add a loss on `intent_logits`, or remove `intent_ids` from the batch."
            )
        if self.trains_encoder:
            self.supervision.record_slot_only_batch(self.config)
