"""What every model here needs in order to live on the Hub."""

import os
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import torch
from huggingface_hub import CommitInfo
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .hub_card import CARD_NAME as CARD_NAME
from .hub_card import CURVE_NAME as CURVE_NAME
from .hub_card import Card
from .hub_source import TOKENIZER_HINT, ModelSource, load_tokenizer, locate_source
from .hub_upload import Upload

IGNORED = -100  # A label that does not count.


def mean_loss(total: Tensor, is_label: Tensor, num_items_in_batch: Tensor | int | None) -> Tensor:
    """Over the labels of all the batches of one update, if `Trainer` has counted them."""
    return total / (is_label.sum() if num_items_in_batch is None else torch.as_tensor(num_items_in_batch)).clamp(min=1)


class HubModel(PreTrainedModel):
    """Saves its own code, so that `trust_remote_code=True` loads it where the package is not installed."""

    auto_classes: ClassVar[dict[str, str]] = {}  # Auto class -> class name, for the whole family.
    _source: ModelSource | None = None
    _source_vocab_size: int | None = None

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: str | os.PathLike[str] | None, *args: Any, **kwargs: Any
    ) -> Any:
        loaded: Any = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if pretrained_model_name_or_path:
            model._source = locate_source(str(pretrained_model_name_or_path), kwargs)
        model._source_vocab_size = getattr(model.config, "vocab_size", None)
        # Memory-mapped tensors change or crash when their file is overwritten. They also start within a cache line,
        # which slows a product with few rows by a third.
        for tensor in [*model.parameters(), *model.buffers()]:
            if tensor.is_cpu:
                tensor.data = tensor.data.clone()
        return loaded

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        # Left alone, transformers would list only this class, and `AutoModel` would not find the others.
        module = type(self).__module__.rpartition(".")[2]
        own = {auto: f"{module}.{name}" for auto, name in self.auto_classes.items()}
        self.config.auto_map = {**getattr(self.config, "auto_map", {}), **own}
        super().save_pretrained(*args, **kwargs)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        tokenizer: PreTrainedTokenizerBase | None = None,
        private: bool | None = None,
        token: str | bool | None = None,
        revision: str | None = None,
        commit_message: str | None = None,
        commit_description: str | None = None,
        create_pr: bool = False,
        max_shard_size: int | str | None = "50GB",
        tags: list[str] | str | None = None,
    ) -> CommitInfo:
        """Upload the weights, code, tokenizer and card in one commit, and keep the edits of the repository's card.

        The card that was saved with the model is used if it describes the current weights. Otherwise a short card
        without scores is generated. The arguments other than `tokenizer` are those of the stock method.

        Args:
            tokenizer: Defaults to the tokenizer of the directory or commit that this model was loaded from.

        Returns:
            The commit.
        """
        if self.main_input_name == "input_ids":
            tokenizer = self._load_source_tokenizer(token) if tokenizer is None else tokenizer
            if len(tokenizer) > self.config.vocab_size:
                raise ValueError(
                    f"tokenizer must have at most vocab_size={self.config.vocab_size} tokens, got {len(tokenizer)}. "
                    + TOKENIZER_HINT
                )
        extra_tags = [tags] if isinstance(tags, str) else tags or []
        with tempfile.TemporaryDirectory() as directory:
            self.save_pretrained(directory, max_shard_size=max_shard_size or "50GB")
            if tokenizer is not None:
                tokenizer.save_pretrained(directory)
            upload = Upload(Path(directory), self._source, self._build_fallback_card(), token)
            return upload.commit(
                repo_id,
                private=private,
                revision=revision,
                create_pr=create_pr,
                tags=[*(self.model_tags or []), *extra_tags],
                commit_message=commit_message or "Upload model",
                commit_description=commit_description,
            )

    def _load_source_tokenizer(self, token: str | bool | None) -> PreTrainedTokenizerBase:
        if self._source is None:
            raise ValueError(f"The model was not loaded with a tokenizer, and cannot run without one. {TOKENIZER_HINT}")
        if self.config.vocab_size != self._source_vocab_size:
            raise ValueError(
                f"vocab_size has changed from {self._source_vocab_size} to {self.config.vocab_size} since the model "
                f"was loaded, so the tokenizer in {self._source} does not match it. {TOKENIZER_HINT}"
            )
        tokenizer = load_tokenizer(self._source, self.config, token)
        if tokenizer is None:
            raise ValueError(f"{self._source} has no tokenizer, and the model cannot run without one. {TOKENIZER_HINT}")
        return tokenizer

    def _build_fallback_card(self) -> Card:
        class_name = type(self).__name__
        auto_class = next((auto for auto, name in self.auto_classes.items() if name == class_name), "AutoModel")
        return Card.parse(
            f"---\nlibrary_name: transformers\ntags:\n- hf-seq\n- {self.config.model_type}\n---\n\n# {class_name}\n\n"
            f"A `{class_name}` with {self.num_parameters():,} parameters, built with `hf_seq`.\n\n"
            f'## Usage\n\n```python\nfrom transformers import {auto_class}\n\nmodel_id = "."\n'
            f"model = {auto_class}.from_pretrained(model_id, trust_remote_code=True)\n```\n\n"
            "## Scores\n\nNo scores were recorded for these weights.\n"
        )
