"""What the models that read the word tokenizer's output share."""

from typing import Any

import torch
from torch import nn
from transformers import PreTrainedTokenizerBase, initialization

from .hub_model import HubModel
from .spelling_table import build_spelling_table, find_continuation_ranges
from .word_embeddings import WordEmbeddings
from .words import spell


class WordModel(HubModel):
    """Its base model has `embeddings`, which are `WordEmbeddings`."""

    init_gain = 1.0

    def get_input_embeddings(self) -> Any:
        return self.base_model.embeddings.words

    def set_input_embeddings(self, value: Any) -> None:
        spellings = self.base_model.embeddings.opaque_spellings(value.num_embeddings).to(
            self.base_model.embeddings.spellings
        )
        kept = self.base_model.embeddings.spellings[: value.num_embeddings]
        spellings[: len(kept)] = kept
        self.base_model.embeddings.words, self.base_model.embeddings.spellings = value, spellings

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, WordEmbeddings) and not getattr(module.spellings, "_is_hf_initialized", False):
            initialization.copy_(module.spellings, build_spelling_table(self.config))
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, nn.Embedding):
                # Small, so that the row of a token that training never shows says next to nothing.
                initialization.normal_(parameter, std=0.01)
            elif isinstance(module, nn.EmbeddingBag):
                initialization.normal_(parameter, std=0.3)
            elif name.startswith("weight"):
                bound = self.init_gain * parameter.shape[1] ** -0.5
                initialization.uniform_(parameter, -bound, bound)
            else:
                initialization.zeros_(parameter)

    def set_vocabulary(self, tokenizer: PreTrainedTokenizerBase) -> None:
        """Learn how `tokenizer` spells its tokens. Those it has added start out as the unknown word."""
        embeddings: Any = self.base_model.embeddings
        known, size = self.config.vocab_size, len(tokenizer)
        if embeddings.words is not None and size != known:
            table = self.resize_token_embeddings(size, mean_resizing=False).weight.data
            table[known:] = table[self.config.unk_token_id]
        tokens = tokenizer.convert_ids_to_tokens(list(range(size)))
        embeddings.spellings = embeddings.spellings.new_tensor([spell(token) for token in tokens])
        self.config.vocab_size, self.config.eos_token_id = size, tokenizer.eos_token_id
        self.config.continuation_token_ranges = find_continuation_ranges(tokens)
