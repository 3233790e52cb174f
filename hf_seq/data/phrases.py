"""Generated English sentences and their German, which needs gender, case and another word order."""

import random
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datasets import Dataset

NOUNS = [
    own.split()
    for own in "dog Hund m|man Mann m|bird Vogel m|teacher Lehrer m|cat Katze f|woman Frau f|mouse Maus f|cow Kuh f"
    "|child Kind n|horse Pferd n|girl Mädchen n|sheep Schaf n".split("|")
]
ADJECTIVES = [own.split() for own in "small klein|big groß|old alt|young jung|fast schnell|clever klug".split("|")]
VERBS = [
    own.split()
    for own in "sees seen sieht gesehen|hears heard hört gehört|finds found findet gefunden|feeds fed füttert gefüttert"
    "|paints painted malt gemalt|calls called ruft gerufen".split("|")
]
ARTICLES = {"m": ("der", "den"), "f": ("die", "die"), "n": ("das", "das")}  # For a subject and for an object.


def generate_phrases(count: int, seed: int | str = 0) -> "Dataset":
    """With the columns `en` and `de`."""
    from datasets import Dataset

    rng, rows = random.Random(seed), []
    for _ in range(count):
        (subject, subjekt), (thing, objekt) = _noun_phrase(rng, False), _noun_phrase(rng, True)
        present, past, praesens, partizip = rng.choice(VERBS)
        english, german = f"{subject} {present} {thing}.", f"{subjekt} {praesens} {objekt}."
        if rng.random() < 0.5:
            english, german = f"{subject} has {past} {thing}.", f"{subjekt} hat {objekt} {partizip}."
        rows.append({"en": english[0].upper() + english[1:], "de": german[0].upper() + german[1:]})
    return Dataset.from_list(rows)


def _noun_phrase(rng: random.Random, is_object: bool) -> tuple[str, str]:
    english, german, gender = rng.choice(NOUNS)
    if rng.random() < 0.6:
        adjective, stem = rng.choice(ADJECTIVES)
        english, german = f"{adjective} {english}", f"{stem}{'en' if is_object and gender == 'm' else 'e'} {german}"
    return f"the {english}", f"{ARTICLES[gender][is_object]} {german}"
