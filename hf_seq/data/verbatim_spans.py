"""Detection of the spans that a translator must copy: URLs, addresses, emoji, codes and markup. No torch.

Every pattern runs in linear time: a repetition is possessive and cannot pass the next position where the same pattern
could start, or it is bounded.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from .moses import MARKUP

# These represent spans in masked text. In a user's text they are spans themselves, so no marker is ambiguous.
NOUN_MARKER = "\ufffc"
DECORATION_MARKER = "\ufff9"


class Span(NamedTuple):
    """A noun, such as a URL, is part of the sentence's grammar. Any other span, such as an emoji, is a decoration."""

    start: int
    end: int
    is_noun: bool


# Scripts in which a word may directly follow a URL or a code. Korean attaches its particles.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
ALPHANUMERIC = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}--[ℹ\ufe0f\u20e3]]"

_PICTOGRAPH = (
    r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}[\p{So}&&[\u2190-\u2bff]]\ufffc\ufff9]"
)
_EMOJI = rf"""
    (?: [0-9\#*]\ufe0f?\u20e3 | {_PICTOGRAPH}[\u200d\ufe0e\ufe0f\U000e0020-\U000e007f]*+ )++
    | (?<!\S) (?: [:;]-?[()DP] | <3 | :[a-z][a-z0-9_+-]*+: ) (?![\w(])
"""
_TAG = r"""
    </?[A-Za-z][A-Za-z0-9:-]*+ (?: /?> | \s[^<>=]*+=[^<>]*+> | \s[a-z]*+\s?/?> )
    | <[!?][^<>]*+>
    | \[/?(?: [biu] | url | quote | code | \d{1,3} )(?: =[^\[\]\s]*+ )?\]
    | (?: !?\[ (?=[^\[\]]*+\]\( (?:[^\s()\[]|\([^\s()\[]*+\))++ \)) )
    | \]\( (?:[^\s()\[]|\([^\s()\[]*+\))++ \)
    | \*{2,}+ | ~~ | (?<![\w*])\*(?=\p{L}[^*]*+\*) | (?<=\p{L})\*(?!\w)
    | ^[ \t]*+ \K (?: \#{1,6} | [-*>•] | \d{1,3}\) ) (?=[ \t])
"""
_ABBREVIATION = r"\b(?i: \p{L}|no|nr|pp|ca|approx|fig|abb|vol|art|ch|jan|feb|aug|sept?|oct|nov|dec )\."
# A rule between sentences, or a number that is a sentence or numbers one.
_WORDLESS = rf"""
    (?<!\S) [-=_~\#+]{{3,}}+ (?!\S)
    | (?<=^|[.!?][ ]) (?<!{_ABBREVIATION}[ ]) \d[\d.,:!?]*+ (?= [ ]*+$ | (?<=[.!?])[ ]\p{{Lu}} )
"""
# Most words are skipped by this pattern alone.
_PLAIN_WORD = r"\p{Lu}?[\p{Ll}--ℹ]++ [,.!?]? (?=[ ]|$) (*SKIP)(*FAIL)"
_CENSORED_WORD = r"(?<![\w*]) \p{Latin}++ \*++ \p{Latin}++ (?!\*) (*SKIP)(*FAIL)"
# Backticks also open quotations, as in `this' and ``this''. Those are not closed by the next quotation's backticks.
_INLINE_CODE = r"""
    ```(?:[^`]|`(?!``))*+``` | ``(?:[^`']|'(?!'))++`` | (?<![\p{Latin}\d`])`[^`\n]++`(?<!\s`(?=[\w`]))
    | <code>(?:[^<]|<(?!/?code>))*+</code>
"""
_FORMAT_FIELD = r"""
    (?! \{ [\p{L}']++ (?:[ ][\p{L}']++){2,}+ \} )  # Three or more words in braces are prose.
    [$%\#]?\{ (?: [^{}] | \{[^{}]*+\} )*+ \}
    | (?<!\d) % (?: [A-Z_]{2,}+% | (?:\d\$|\(\w++\))? [-+\#]? \d{0,3} (?:\.\d{1,2})? l{0,2} [sdifuxr@] (?![a-z]) | \d )
"""
_URL_CHARACTER = rf"""[{ALPHANUMERIC}[!-~]--["<>`]]"""
_URL_START = r"(?<![A-Za-z0-9]) (?i: [a-z][a-z0-9+]{1,20}:// | www\. | (?:mailto|tel|urn|doi|data):(?=\w) )"
# Unspaced letters belong to a URL only after a delimiter, and if the URL is not embedded in unspaced text.
_URL = rf"""
    (?<!{UNSPACED}|[：，。]) {_URL_START} (?: {_URL_CHARACTER} | (?<=[/=\#_?&.-]){UNSPACED}[{UNSPACED}\p{{M}}]*+ )++
    | {_URL_START} {_URL_CHARACTER}++
"""
_PHONE_NUMBER = r"(?: \+\d{1,3}[ ]?(?:\(\d{1,4}\))? | \(\d{3,5}\) ) (?:[ -]?\d){6,14}+ (?!\w)"
# In a compound such as CO2-Emissionen, only the short code is copied.
_COMPOUND_CODE = r"(?=[A-Za-z]{1,3}\d) [A-Za-z0-9]{2,4}+ (?= -\p{L}\p{Ll}{3,}+ [.,;:!?)]?(?!\S) )"
_ENTITY = r"&(?: [A-Za-z]{2,10} | \#\d{1,7} | \#x[0-9A-Fa-f]{1,6} );"
# A word or a code: alphanumeric runs and the punctuation between them.
_TOKEN = rf"""
    (?: [@\#$] | (?<!\S)--? | ~?[/\\]{{1,2}} | \.{{1,2}}[/\\] | (?<![\w.])\. )?
    (?: (?![0-9]\ufe0f?\u20e3) [{ALPHANUMERIC}_] )++
    (?: (?!{_ENTITY}|\.\.) (?: [-./\\@+=~\#%&?]{{1,3}} | ::|:\\ | (?<=\d)[:,](?=\d) | :(?=\d)
          | '(?=[\w.+-]{{1,40}}@\w) )
        (?!{_URL_START}) (?: (?![0-9]\ufe0f?\u20e3) [{ALPHANUMERIC}_] )++ )*+
    (?: \(\) | [/\\](?![\w{{]) )?
"""
_FLAGS = regex.VERBOSE | regex.VERSION1
_CANDIDATE = regex.compile(
    rf"""
    {_PLAIN_WORD} | {_CENSORED_WORD}
    | (?P<noun> {_INLINE_CODE} | {_FORMAT_FIELD} | {_PHONE_NUMBER} | {_COMPOUND_CODE} )
    | (?P<decoration> {_EMOJI} | {_TAG} | {_WORDLESS} )
    | (?P<url> {_URL} ) | (?P<entity> {_ENTITY} ) | (?P<token> {_TOKEN} )
    """,
    _FLAGS | regex.MULTILINE,
)
# Generic top-level domains and file extensions. Any other word after a single dot follows a missing space.
_NAME_SUFFIXES = """
    app biz blog cloud club com dev edu email example gov info int invalid link live local media mil museum name net
    news online org pro shop site store tech test travel website wiki xyz
    apk avi bak bat bin bmp cfg conf cpp css csv dat deb dll dmg doc docx epub exe flac gif heic hpp htm html ico ics
    ini ipynb iso jar java jpeg jpg json jsonl jsx lock log mkv mov msi odp ods odt ogg onnx parquet pdf pem php pkl png
    ppt pptx psd rar rpm rst rtf safetensors sql svg swift tar tex tgz tif tiff tmp toml tsv tsx ttf txt vue wav webm
    webp whl xls xlsx xml yaml yml zip
""".split()
# A token that contains one of these is a code.
_CODE_FEATURE = regex.compile(
    r"""
    [_\\=] | :: | \(\) | @\w | ^\#\w | ^\$[A-Za-z] | ^--[a-z]         # user_id, a@b.org, #tag, $HOME, --flag
    | ^[~.]{0,2}/\w | ^\.[a-z]{3}                                      # /usr/bin, .gitignore
    | \w\w\.[a-z]{2}\b | \w{3}\.[ch]$ | \w\.\L<suffixes>\b             # example.de, main.c, example.com
    | \w\.[a-z]{2,}+[/?:\d] | /\w++\.[a-z]{2} | \w\w\.[\w-]++\.[a-z]{2}  # t.co/a, src/a.scala, os.path.join
    | [A-Z\d]{2}\.[A-Z]{3}                                             # README.TXT
    | ^[a-z]{2,}+[A-Z][a-z]                                            # getName
    | \p{L}[0-9] | \d{3}[A-Z]{2} | [A-Z][-/]\d                         # A4, 123AB, ORD-7
    | ^[a-z]++-(?!(?:1\d|20)\d\d)\d{3}                                 # inv-123, but not mid-1990s
    | \d{5} | ^(?!0++$)0\d\d                                           # 90210, 007
    | \d{3}[-/]\d{3} | \d\d-\d{4} | \d[-/]\d{1,4}[-/]\d                # 5521-0987, 2024-01-05
    | ^(?!\d{1,3}(?:\.\d{3})++(?:,\d++)?$) \d++\.\d++\.[\dx]           # 1.2.3, but not 1.000.000
    """,
    _FLAGS,
    suffixes=_NAME_SUFFIXES,
)
_BRACKET_PAIRS = {")": "(", "]": "[", "}": "{"}


def find_verbatim_spans(text: str, decodes_escapes: bool = False) -> Iterator[Span]:
    """Yield the spans of `text` that must be copied, in order and without overlaps.

    Args:
        text: The text as the user wrote it.
        decodes_escapes: Whether the tokenizer decodes Moses escapes such as `&apos;`, which are then ordinary text.
    """
    for match in _CANDIDATE.finditer(text):
        start, end = match.span()
        if match.lastgroup == "token":
            if _CODE_FEATURE.search(match[0]):
                yield Span(start, end, is_noun=True)
        elif match.lastgroup == "url":
            yield Span(start, start + _measure_url(match[0]), is_noun=True)
        elif not (decodes_escapes and match[0] in MARKUP):
            yield Span(start, end, is_noun=match.lastgroup == "noun")


def _measure_url(candidate: str) -> int:
    """Return the length of `candidate` without the punctuation and unmatched brackets of the enclosing sentence."""
    unmatched = {
        closing: candidate.count(closing) - candidate.count(opening) for closing, opening in _BRACKET_PAIRS.items()
    }
    length = len(candidate)
    while True:
        last = candidate[length - 1]
        if unmatched.get(last, 0) > 0:
            unmatched[last] -= 1
        elif last not in ".,;:!?'*":
            return length
        length -= 1
