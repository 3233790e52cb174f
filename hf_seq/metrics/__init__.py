"""`evaluate.Metric` classes that need no download."""

from .classes import LabelScores, RankingScores
from .exact_match import ExactMatch
from .pointing import PointingScores
from .span_f1 import SpanF1
from .translation import TranslationScores

__all__ = ["ExactMatch", "LabelScores", "PointingScores", "RankingScores", "SpanF1", "TranslationScores"]
