"""Characters that display nothing, and texts that consist of them."""

import unicodedata

INVISIBLE_CATEGORIES = frozenset({"Cc", "Cf", "Zs", "Zl", "Zp"})  # Control, format and separator characters.
# Hangul fillers and the empty Braille pattern, which people paste where a form rejects spaces.
FILLERS = frozenset("\u115f\u1160\u3164\uffa0\u2800")
NONSPACING_MARK_CATEGORY = "Mn"  # Includes the variation selectors.


def is_invisible(character: str) -> bool:
    return unicodedata.category(character) in INVISIBLE_CATEGORIES or character in FILLERS


def is_blank(text: str) -> bool:
    """Return whether `text` has only invisible characters, and marks with no character to attach to."""
    if text[:1].isalnum() and text[0] not in FILLERS:
        return False
    return all(
        is_invisible(character) or unicodedata.category(character) == NONSPACING_MARK_CATEGORY for character in text
    )
