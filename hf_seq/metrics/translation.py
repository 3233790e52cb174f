import re
from collections.abc import Sequence

import evaluate
from datasets import Features, Value
from sacrebleu import BLEU, CHRF

from hf_seq.data.moses import is_preprocessed, is_tokenised, remove_markup

SHORT_WORDS = 25  # The limit in Munkhdalai and Yu (2017).
HAN = re.compile(r"[\u3400-\u9fff]")
OTHER_UNSPACED = re.compile(r"[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff]")


class TranslationScores(evaluate.Metric):
    """BLEU and chrF by sacreBLEU, from 0 to 100, with their signatures."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=(
                "Predictions are scored unmodified. In preprocessed references, escapes and @@ marks are decoded. "
                "Tokenised references are not tokenised again."
            ),
            citation="",
            inputs_description=f"One reference each. With `sources`, pairs of up to {SHORT_WORDS} words get a score.",
            features=Features(predictions=Value("string"), references=Value("string")),
        )

    def _compute(
        self, predictions: Sequence[str], references: Sequence[str], sources: Sequence[str] | None = None
    ) -> dict[str, float | str]:
        references = _decode_corpus(references)
        tokenize = _tokenisation(references)
        all_rows = range(len(references))
        bleu = BLEU(tokenize=tokenize, force=True)
        plans: dict[str, tuple[BLEU | CHRF, Sequence[int]]] = {"bleu": (bleu, all_rows), "chrf": (CHRF(), all_rows)}
        if any(text != text.lower() for text in (*predictions, *references)):
            plans["bleu_lowercase"] = (BLEU(lowercase=True, tokenize=tokenize, force=True), all_rows)
        if sources is not None:
            if len(sources) != len(references):
                raise ValueError(f"Expected one source for each of {len(references)} references, got {len(sources)}.")
            pairs = zip(_decode_corpus(sources), references, strict=True)
            word_counts = [max(len(source.split()), len(reference.split())) for source, reference in pairs]
            if short_rows := [row for row in all_rows if word_counts[row] <= SHORT_WORDS]:
                plans["bleu_short"] = (bleu, short_rows)
        scores: dict[str, float | str] = {}
        for name, (metric, rows) in plans.items():
            result = metric.corpus_score([predictions[row] for row in rows], [[references[row] for row in rows]])
            scores[name] = result.score
            scores[f"{name}_signature"] = str(metric.get_signature())
        return scores


def _decode_corpus(texts: Sequence[str]) -> Sequence[str]:
    """Decode the escapes and subword marks of a preprocessed corpus. In any other corpus they are literal text."""
    return [remove_markup(text) for text in texts] if is_preprocessed(texts) else texts


def _tokenisation(references: Sequence[str]) -> str:
    text = "".join(references)
    han, other = (len(script.findall(text)) for script in (HAN, OTHER_UNSPACED))
    if han + other > len(text) / 3 and text.count(" ") < len(text) / 5:
        return "char" if other > han / 5 else "zh"
    return "none" if is_tokenised(references) else "13a"
