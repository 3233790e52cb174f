"""The word tokenizer: one token for a known word, one for each letter of any other."""

import string
from collections import Counter
from collections.abc import Iterable
from itertools import chain

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import TokenizersBackend

from hf_seq.models.words import CONTINUATION, MAX_TOKEN_LETTERS

from .sentences import SENTENCE_BREAK

PAD, UNK, END = "[PAD]", "[UNK]", "[END]"
UNKNOWN_LETTER = "\ufffd"
SENTENCE_END = "\ue000"  # For private use, and removed from the input first, so that no text can pass for it.
# Scripts without spaces between words, and Korean, whose particles cling to a slot's value: a word per character.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
LETTER = rf"[\p{{L}}\p{{N}}\p{{M}}{UNKNOWN_LETTER}&&[^{UNSPACED}]]"
LATIN_LETTERS = string.ascii_lowercase + string.digits + "àáâãäåæçèéêëìíîïñòóôõöøùúûüýß"
PUNCTUATION = string.punctuation + "¿¡«»“”‘’–—。、「」،؟।"


def _splitter(lowercase: bool, letters: Iterable[str] | None = None, mark_sentences: bool = False) -> Tokenizer:
    """A tokenizer that normalises and splits text. With `letters`, any other letter becomes `UNKNOWN_LETTER`."""
    # Phones type curly apostrophes. Of the invisible format characters, only the zero-width space parts words.
    steps = [normalizers.NFKC(), normalizers.Replace(Regex(r"[\p{Cf}&&[^\u200b]]"), ""), normalizers.Replace("’", "'")]
    if mark_sentences:
        steps += [normalizers.Replace(SENTENCE_END, " "), normalizers.Replace(Regex(SENTENCE_BREAK), SENTENCE_END)]
    if lowercase:
        steps.append(normalizers.Lowercase())
    if letters is not None:
        # A plain [UNK] could not say whether it opens a word or continues one.
        steps.append(normalizers.Replace(Regex(f"[{LETTER}&&[^{''.join(letters)}]]"), UNKNOWN_LETTER))
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(rf"{LETTER}+|[^\s\u200b]\p{{M}}*"), "removed", invert=True)
    return tokenizer


def count_words(texts: Iterable[str], lowercase: bool = True) -> Counter[str]:
    """How often each word occurs, as the tokenizer would normalise and split it."""
    splitter = _splitter(lowercase)
    counts: Counter[str] = Counter()
    for chunk, count in Counter(chain.from_iterable(map(str.split, texts))).items():
        for word, _ in splitter.pre_tokenizer.pre_tokenize_str(splitter.normalizer.normalize_str(chunk)):
            counts[word] += count
    return counts


def length_in_words(text: str) -> int:
    """By its spaces, and in a script without them by its characters."""
    return len(text.split() if text.isascii() else _SPACED_SPLIT.pre_tokenize_str(text))


def is_lowercasing(tokenizer: TokenizersBackend) -> bool:
    return tokenizer.backend_tokenizer.normalizer.normalize_str("A") == "a"


def build_word_tokenizer(
    texts: Iterable[str],
    min_count: int = 2,
    lowercase: bool = True,
    extra_words: Iterable[str] = (),
    base: TokenizersBackend | None = None,
    mark_sentences: bool = False,
) -> TokenizersBackend:
    """A tokenizer that knows `extra_words` and the words seen `min_count` times in `texts`.

    With `base`, the result extends that tokenizer: its ids and its casing stay as they are.
    With `mark_sentences`, a token follows each sentence but the last.
    """
    lowercase = lowercase if base is None else is_lowercasing(base)
    return tokenizer_for(count_words(texts, lowercase), min_count, lowercase, extra_words, base, mark_sentences)


def tokenizer_for(
    counts: Counter[str],
    min_count: int,
    lowercase: bool,
    extra_words: Iterable[str],
    base: TokenizersBackend | None,
    mark_sentences: bool,
) -> TokenizersBackend:
    tokens = [PAD, UNK, END] if base is None else base.convert_ids_to_tokens(list(range(len(base))))
    words = sorted((word for word in counts if counts[word] >= min_count), key=lambda word: (-counts[word], word))
    words += count_words(extra_words, lowercase)
    latin = LATIN_LETTERS if lowercase else LATIN_LETTERS + LATIN_LETTERS.upper()
    characters = sorted(
        {*latin, *PUNCTUATION, *SENTENCE_END * mark_sentences, UNKNOWN_LETTER, *"".join(counts), *"".join(words)}
    )
    # Whatever can follow a letter, or a character of an unspaced script, within one word.
    joining = [character for character in characters if _continues_words(character)]
    tokens += characters + [CONTINUATION + character for character in joining]
    tokens += [word for word in words if len(word) <= MAX_TOKEN_LETTERS]
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}

    letters = [token.removeprefix(CONTINUATION) for token in vocabulary if token.startswith(CONTINUATION)]
    tokenizer = _splitter(lowercase, letters, mark_sentences)
    tokenizer.model = models.BPE(
        vocabulary, merges=[], unk_token=UNK, continuing_subword_prefix=CONTINUATION, ignore_merges=True
    )
    # Without some token for an empty text, the stock pipelines cannot put it in a batch.
    tokenizer.post_processor = processors.TemplateProcessing(
        f"$A {END}", f"$A {END} $B {END}", special_tokens=[(END, vocabulary[END])]
    )
    tokenizer.decoder = decoders.WordPiece(CONTINUATION, cleanup=False)
    return TokenizersBackend(
        tokenizer_object=tokenizer,
        pad_token=PAD,
        unk_token=UNK,
        eos_token=END,
        split_special_tokens=True,
        model_input_names=["input_ids", "attention_mask"],
    )


_SPACED_SPLIT = pre_tokenizers.Split(Regex(rf"[{UNSPACED}]|[^\s{UNSPACED}]+"), "removed", invert=True)
_WORD_SPLIT = _splitter(lowercase=False).pre_tokenizer


def _continues_words(character: str) -> bool:
    return len(_WORD_SPLIT.pre_tokenize_str("a" + character)) == 1
