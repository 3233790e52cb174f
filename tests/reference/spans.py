"""Span scores by enumeration: every interval is tested against the definition of a span."""

from itertools import combinations


def continues_span(tags, index):
    """Return whether `tags[index]` extends the span of the tag before it."""
    if not 0 < index < len(tags):
        return False
    previous, current = tags[index - 1], tags[index]
    return previous[0] in "BI" and current[0] in "IE" and previous[2:] == current[2:]


def enumerate_spans(rows, strict):
    spans = set()
    for row_index, tags in enumerate(rows):
        for start, end in combinations(range(len(tags) + 1), 2):
            has_valid_start = tags[start][0] in ("BS" if strict else "BIES")
            is_connected = all(continues_span(tags, index) for index in range(start + 1, end))
            is_maximal = not continues_span(tags, start) and not continues_span(tags, end)
            if has_valid_start and is_connected and is_maximal:
                spans.add((row_index, tags[start][2:], start, end))
    return spans


def score_spans(predictions, references, strict):
    predicted = enumerate_spans(predictions, strict)
    expected = enumerate_spans(references, strict)
    correct_count = len(predicted & expected)
    if not correct_count:
        return {"precision": 0, "recall": 0, "f1": 0}
    precision = correct_count / len(predicted)
    recall = correct_count / len(expected)
    return {"precision": precision, "recall": recall, "f1": 2 * precision * recall / (precision + recall)}
