"""The translators' tokenizer: one set of byte-pair pieces for both languages, which can spell any text."""

import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import TokenizersBackend

from .moses import MARKUP, is_preprocessed, is_tokenised

END, PAD = "</s>", "<pad>"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
MIN_VOCABULARY = 400
PIECE_SCOPE = r"▁?'?[\p{L}\p{M}]+|▁?\p{N}|▁?[^\p{L}\p{M}\p{N}▁]"  # Single digits, so that any number can be copied.
SAMPLE_SIZE = 5000
RARE = 0.005
# Places where a tokenised corpus may put a space. Of the two for apostrophes, English has the first, French the second.
GAPS = (
    r"(?<=\S)(?=[;!?()\[\]\"])|(?<=[;!?()\[\]\"])(?=\S)",
    r"(?<=\S)(?=[,:](?!\d))",
    r"(?<=[^\s.])(?=\.[\s\"')]*$)|(?<=\p{L}{4}|\d{4})(?=\. )",
)
APOSTROPHE_GAPS = {r"\w '\w": r"(?<=\p{L})(?='\p{L})", r"\w' \w": r"(?<=\p{L}')(?=\p{L})"}


def build_subword_tokenizer(
    sources: Sequence[str], targets: Sequence[str], vocab_size: int = 8000
) -> TokenizersBackend:
    """At most `vocab_size` pieces. If the texts are all tokenised or lower-cased, it makes raw input so too."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence(_conventions(sources, targets))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(), pre_tokenizers.Split(Regex(PIECE_SCOPE), "isolated")]
    )
    size = vocab_size - len(BYTES) - 2
    letters, room = Counter(unicodedata.normalize("NFC", "".join([*sources, *targets]))), size * 3 // 4
    # If some must go, the trainer would break ties by chance, and every process must get the same pieces.
    kept = [own for own, _ in letters.most_common() if own != "▁" and not own.isspace()] if len(letters) >= room else []
    trainer = trainers.BpeTrainer(
        vocab_size=size, min_frequency=2, limit_alphabet=room, initial_alphabet=["▁", *kept][:room], show_progress=False
    )
    tokenizer.train_from_iterator([*sources, *targets], trainer)
    learnt = json.loads(tokenizer.to_str())["model"]
    pieces = {piece: index for index, piece in enumerate([END, PAD, *learnt["vocab"], *BYTES])}
    tokenizer.model = models.BPE(pieces, list(map(tuple, learnt["merges"])), byte_fallback=True)
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {END}", special_tokens=[(END, pieces[END])])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    return TokenizersBackend(
        tokenizer_object=tokenizer,
        eos_token=END,
        pad_token=PAD,
        split_special_tokens=True,
        model_input_names=["input_ids", "attention_mask"],
    )


def _conventions(sources: Sequence[str], targets: Sequence[str]) -> list[Any]:
    """Targets pass through the same steps, so a step is taken only if it leaves the training texts as they are."""
    sides = [texts[:: 1 + len(texts) // SAMPLE_SIZE] for texts in (sources, targets)]
    steps = [normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
    if any(map(is_preprocessed, sides)):
        steps += [normalizers.Replace(mark, meaning) for mark, meaning in MARKUP.items()]
    if all(map(is_tokenised, sides)):
        sample = [normalizers.Sequence(steps).normalize_str(text) for texts in sides for text in texts]

        def count(step: Any, texts: Sequence[str]) -> int:
            return sum(step.normalize_str(text) != text for text in texts)

        usual = max(
            APOSTROPHE_GAPS, key=lambda sign: count(normalizers.Replace(Regex(sign), ""), sample[: len(sides[0])])
        )
        candidates = [normalizers.Replace("’", "'"), normalizers.Replace(Regex("[“”„]"), '"')]
        candidates += [normalizers.Replace(Regex(gap), " ") for gap in (*GAPS, APOSTROPHE_GAPS[usual])]
        steps += [step for step in candidates if count(step, sample) <= RARE * len(sample)]
    if all(text == text.lower() for texts in (sources, targets) for text in texts):
        steps.append(normalizers.Lowercase())
    return steps
