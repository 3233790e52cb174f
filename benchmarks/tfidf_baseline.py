"""TF-IDF of words and bigrams with a linear SVM, on the splits of a `classify` run and scored as that run is."""

import numpy as np
from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from hf_seq.run_data import hold_out, load_splits
from hf_seq.settings import parse_settings
from hf_seq.tasks import TASKS
from hf_seq.tasks.class_scores import score_answers
from hf_seq.training_arguments import data_seed

COSTS = (0.03, 0.1, 0.3, 1, 3)


def score_tfidf(arguments: list[str]) -> dict[str, dict]:
    settings = parse_settings(TASKS["classify"], arguments)
    splits, sources = load_splits(settings, data_seed(settings.training))
    if "validation" not in splits:
        hold_out(settings, splits, sources, data_seed(settings.training))
    columns = {role: split.to_dict() for role, split in splits.items()}
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2, token_pattern=r"\w+|[^\w\s]")
    vectorizer.fit(columns["train"]["text"] + columns["train"].get("text_pair", []))

    def featurise(split: dict) -> object:
        first = vectorizer.transform(split["text"])
        if "text_pair" not in split:
            return first
        second = vectorizer.transform(split["text_pair"])
        shared = first.multiply(second)
        return hstack([first, second, abs(first - second), shared, shared.sum(1).A]).tocsr()

    features = {role: featurise(split) for role, split in columns.items()}

    def score(svm: LinearSVC, role: str) -> dict:
        margins = svm.decision_function(features[role])
        logits = margins if margins.ndim > 1 else np.stack([-margins, margins], 1)
        answers = [{"label": str(label)} for label in svm.predict(features[role])]
        return score_answers(
            answers, logits, columns[role], list(map(str, svm.classes_)), "single_label_classification"
        )

    fitted = [LinearSVC(C=cost, random_state=0).fit(features["train"], columns["train"]["label"]) for cost in COSTS]
    best = max(fitted, key=lambda svm: score(svm, "validation")["mean_score"])
    return {f"TF-IDF bigrams with a linear SVM, test (C = {best.C}, chosen on validation)": score(best, "test")}
