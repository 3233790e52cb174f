from typing import Literal

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from .options import check_least, check_rates, option


@strict
class NSESeq2SeqConfig(PreTrainedConfig):
    """One of the three translators of Munkhdalai and Yu (2017)."""

    model_type = "nse_seq2seq"
    keys_to_ignore_at_inference = ["cache", "encoder_last_hidden_state", "memory"]  # noqa: RUF012

    is_encoder_decoder: bool = True
    tie_word_embeddings: bool = True
    vocab_size: int = 8000
    eos_token_id: int = 0
    pad_token_id: int = 1  # Not 0, which would make beam search pad with the end token.
    decoder_start_token_id: int = 1
    source_lang: str | None = None
    target_lang: str | None = None
    # What training showed, in pieces and in sentences. The pipeline translates a line in parts that stay within it.
    longest_source: int = 256
    most_sentences: int = 1
    max_length_ratio: float | int = 3.0  # Of a translation to its source. Past it, `generate` ends a loop.

    form: Literal["lstm_lstm", "nse_lstm", "nse_nse"] = option("nse_nse", "The encoder, then the decoder.")
    hidden_size: int = option(256, "Width of embeddings, memory slots and every LSTM.")
    num_attention_heads: int = option(4, "Heads of the decoder's attention.")
    intermediate_size: int = option(512, "Units in the feed-forward layer before the softmax.")
    bidirectional: bool = option(True, "Add an LSTM's reading from right to left to the source's embeddings.")
    dropout: float | int = option(0.1, "Dropout on embeddings and on each layer's output.")
    word_dropout: float | int = option(0.05, "Share of training pieces whose embedding is zeroed, on both sides.")
    label_smoothing: float | int = option(0.0, "Weight of the uniform distribution in the training loss.")

    def validate_sizes(self) -> None:
        sizes = ("hidden_size", "num_attention_heads", "intermediate_size", "longest_source")
        check_least(self, dict.fromkeys(sizes, 1))
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(f"hidden_size must be a multiple of num_attention_heads, {self.num_attention_heads}.")

    def validate_rates(self) -> None:
        check_rates(self, "dropout", "word_dropout", "label_smoothing")
