from typing import Any, Literal

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from .options import check_least, check_rates, option

PAIR_FORMS = ("pair", "mma", "mma_attention")
DOCUMENT_FORMS = ("nse_nse", "nse_lstm")


@strict
class NSEConfig(PreTrainedConfig):
    """A Neural Semantic Encoder. The defaults are the authors' (Munkhdalai and Yu 2017), where they give one."""

    model_type = "nse"
    keys_to_ignore_at_inference = ["hidden_states", "attentions"]  # noqa: RUF012

    vocab_size: int = 1000
    pad_token_id: int = 0
    unk_token_id: int = 1
    eos_token_id: int | None = None  # Ends a text, and so parts the two of a pair.
    sentence_token_id: int | None = None  # Ends a sentence.
    num_extra_memories: int = 0  # That `NSEModel` reads and writes besides its own.
    # Regression: the output is scaled by these, so that values in any unit are learnt alike.
    value_mean: float | int = 0.0
    value_deviation: float | int = 1.0

    form: Literal["sentence", "pair", "mma", "mma_attention", "nse_nse", "nse_lstm"] = option(
        "sentence",
        "One NSE; for pairs two, MMA, or MMA with attention; for documents an NSE or an LSTM over sentences.",
    )
    word_encoder: Literal["nse", "lstm"] = option("nse", "What reads the words. An LSTM is the baseline.")
    hidden_size: int = option(300, "Width of word vectors, memory slots and both LSTMs.")
    compose_size: int | None = option(None, "Width of the compose layer. Default: that of its input.")
    classifier_size: int = option(1024, "Units in the classifier's hidden layer. 0 for none.")
    pooling: Literal["last", "max", "mean"] = option("last", "Which outputs stand for a sentence or a document.")
    max_sentence_words: int = option(64, "Documents: longer sentences are read in parts.")
    max_document_sentences: int = option(64, "Documents: an NSE reads longer runs of sentences in parts.")
    mark_matches: bool = option(False, "Pairs: tell each word how near the other text's nearest word is.")
    word_input: Literal["word", "trigram", "both"] = option("word", "1-of-N words, letter trigrams, or their sum.")
    table_size: int | None = option(None, "Width of 1-of-N rows that a learnt layer narrows, for wide --vectors.")
    trigram_buckets: int = option(4096, "Rows that letter trigrams are hashed into.")
    dropout: float | int = option(0.3, "Dropout on word vectors, sentence vectors and the classifier's layers.")
    word_dropout: float | int = option(0.0, "Share of training words read as the unknown word.")
    rating_smoothing: float | int = option(
        0.0, "Ordered labels: the share of a label's weight that each neighbour gets."
    )
    freeze_word_embeddings: bool = option(False, "Keep the 1-of-N vectors fixed in training.")

    @property
    def embedding_size(self) -> int:
        return self.hidden_size

    @property
    def label_names(self) -> list[str]:
        names: Any = self.id2label
        return [names[index] for index in range(len(names))]

    def validate_sizes(self) -> None:
        least = {"hidden_size": 1, "trigram_buckets": 1, "max_sentence_words": 1, "max_document_sentences": 1}
        check_least(self, least | {"compose_size": 1, "table_size": 1, "classifier_size": 0, "num_extra_memories": 0})

    def validate_form(self) -> None:
        if self.word_encoder == "lstm" and (self.form.startswith("mma") or self.num_extra_memories):
            raise ValueError("An LSTM has no memory to share: multiple memory access needs word_encoder nse.")
        if self.num_extra_memories and self.form != "sentence":
            raise ValueError("num_extra_memories is for the sentence form.")

    def validate_rates(self) -> None:
        check_rates(self, "dropout", "word_dropout", "rating_smoothing")
