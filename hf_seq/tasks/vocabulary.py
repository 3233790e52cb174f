"""A word model's tokenizer and word vectors."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from transformers import TokenizersBackend

from hf_seq.data.vectors import load_vectors
from hf_seq.data.word_tokenizer import count_words, is_lowercasing, tokenizer_for
from hf_seq.errors import InputError
from hf_seq.models.word_model import WordModel

logger = logging.getLogger(__name__)


@dataclass
class VocabularyOptions:
    min_count: int = field(default=2, metadata={"help": "How often a word must occur to get a vector of its own."})
    lowercase: bool | None = field(default=None, metadata={"help": "Ignore letter case. A new model does by default."})
    vectors: str | None = field(
        default=None, metadata={"help": "Start from a GloVe or word2vec text file, or a model's input embeddings."}
    )
    extra_vector_words: int = field(
        default=20_000, metadata={"help": "Common words of --vectors to know besides the training words."}
    )


class Vocabulary:
    """A tokenizer for `texts`, which extends `base` if there is one, and any pretrained vectors for its words."""

    def __init__(
        self, texts: Iterable[str], options: VocabularyOptions, config: Any, base: Any, mark_sentences: bool = False
    ) -> None:
        if base is not None and options.lowercase not in (None, is_lowercasing(base)):
            raise InputError(f"The checkpoint has lowercase={not options.lowercase}, which fine-tuning cannot change.")
        lowercase = options.lowercase is not False if base is None else is_lowercasing(base)
        words = count_words(texts, lowercase)
        self.vectors: dict[str, Tensor] = {}
        if options.vectors:
            if base is not None or config.word_input == "trigram":
                raise InputError("--vectors needs a new model with 1-of-N words: no --model, no --word_input trigram.")
            size, whiten = config.table_size or config.embedding_size, bool(config.table_size)
            self.vectors = load_vectors(options.vectors, words, options.extra_vector_words, size, lowercase, whiten)
            logger.info(
                "The vectors cover %d of the %d training words.", len(words.keys() & self.vectors.keys()), len(words)
            )
        self.tokenizer: TokenizersBackend = tokenizer_for(
            words, options.min_count, lowercase, self.vectors, base, mark_sentences
        )

    def install(self, model: WordModel) -> None:
        model.set_vocabulary(self.tokenizer)
        ids = self.tokenizer.get_vocab()
        for word in self.vectors.keys() & ids.keys():
            model.get_input_embeddings().weight.data[ids[word]] = self.vectors[word]
        if model.config.freeze_word_embeddings and model.get_input_embeddings() is not None:
            model.get_input_embeddings().requires_grad_(False)
