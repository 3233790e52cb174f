from dataclasses import field
from typing import Any, Literal

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from .options import check_least, check_rates, option


@strict
class RnnTaggerConfig(PreTrainedConfig):
    """A slot tagger. `id2label` holds its BIO tags; `intents`, if not empty, adds the intent head."""

    model_type = "rnn_tagger"
    keys_to_ignore_at_inference = ["intent_logits", "hidden_states"]  # noqa: RUF012

    vocab_size: int = 1000
    pad_token_id: int = 0
    unk_token_id: int = 1
    eos_token_id: int | None = None  # Read as padding.
    intents: list[str] = field(default_factory=list)
    # Replaces `intents` while the encoder is trained without them. The head keeps its weights but predicts nothing.
    stale_intents: list[str] = field(default_factory=list)

    cell: Literal["feedforward", "elman", "jordan", "lstm", "gru"] = option("lstm", "The network over the words.")
    bidirectional: bool = option(True, "Read in both directions. A feed-forward network has no direction.")
    num_hidden_layers: int = option(1, "Stacked layers. A Jordan network has one.")
    hidden_size: int = option(128, "Units in each layer and direction.")
    context_window: int = option(1, "Words in each input, centred on the current one. Odd.")
    word_input: Literal["word", "trigram", "both"] = option("both", "1-of-N words, letter trigrams, or their sum.")
    embedding_size: int = option(128, "Width of a word's vector.")
    trigram_buckets: int = option(4096, "Rows that letter trigrams are hashed into.")
    crf: bool = option(True, "Score whole tag sequences with a CRF, not each word with a softmax.")
    intent_signal: bool | None = option(
        None, "Add a summary of the utterance to the tag scores. Default: when bidirectional and there are intents."
    )
    dropout: float | int = option(0.3, "Dropout on word vectors and hidden states, one mask an utterance.")
    word_dropout: float | int = option(0.1, "Share of training words read as the unknown word.")
    intent_loss_weight: float | int = option(0.3, "Weight of an utterance's intent loss against its mean tag loss.")
    freeze_word_embeddings: bool = option(False, "Keep the 1-of-N vectors fixed in training.")

    @property
    def table_size(self) -> None:
        """The 1-of-N rows are as wide as a word's vector."""

    @property
    def tags(self) -> tuple[str, ...]:
        names: Any = self.id2label
        return tuple(map(names.__getitem__, range(len(names))))

    @property
    def num_directions(self) -> int:
        return 2 if self.bidirectional and self.cell != "feedforward" else 1

    @property
    def intent_head_size(self) -> int:
        return len(self.intents or self.stale_intents)

    @property
    def has_intent_signal(self) -> bool:
        if self.intent_signal is None:
            return self.intent_head_size > 0 and self.num_directions == 2
        return self.intent_signal

    def validate_sizes(self) -> None:
        sizes = ("num_hidden_layers", "hidden_size", "embedding_size", "trigram_buckets", "context_window")
        check_least(self, dict.fromkeys(sizes, 1))
        if self.context_window % 2 == 0:
            raise ValueError(f"context_window must be odd, not {self.context_window}.")
        if self.cell == "jordan" and self.num_hidden_layers > 1:
            raise ValueError("A Jordan network feeds back its own output, so num_hidden_layers must be 1.")

    def validate_rates(self) -> None:
        check_rates(self, "dropout", "word_dropout")
        if self.intent_loss_weight < 0:
            raise ValueError(f"intent_loss_weight must not be negative, not {self.intent_loss_weight}.")
