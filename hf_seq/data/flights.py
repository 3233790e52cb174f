"""A generated flight-booking corpus, so that there is something to train on without any files."""

import random
from typing import TYPE_CHECKING

from .tags import bio_tags
from .utterances import Utterance, to_dataset

if TYPE_CHECKING:
    from datasets import Dataset

CITIES = (
    "Taipei, Boston, Oslo, Rome, Lima, Cairo, Tokyo, Denver, Paris, Nairobi, Seoul, Madrid, Dublin, Toronto, Sydney, "
    "Mumbai, Lisbon, Vienna, Seattle, Lagos, New York, San Francisco, Hong Kong, Cape Town, Los Angeles, São Paulo, "
    "Kuala Lumpur, Rio de Janeiro, St. Louis, Buenos Aires"
).split(", ")
MONTHS = "January February March April May June July August September October November December".split()
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
ORDINAL_ENDINGS = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd"}
ORDINALS = [f"{day}{ORDINAL_ENDINGS.get(day, 'th')}" for day in range(1, 29)]
AIRLINES = ["Delta", "Lufthansa", "Qantas", "Emirates", "Air France", "China Airlines", "Japan Airlines"]
CABINS = ["economy", "business class", "first class", "premium economy"]

OPENINGS = {
    "book_flight": ["", "", "book a flight", "I would like to", "I need a ticket", "please get me a seat", "I want to"],
    "find_flights": ["show me flights", "which flights", "list all flights", "are there any flights"],
    "ask_fare": ["how much is it to", "what is the fare", "how much does a ticket cost", "tell me the price to"],
}
# Each phrase is a slot and the words that may introduce it.
PHRASES = {
    "origin": ["from", "leave", "leaving", "depart", "departing from", "out of", "fly from"],
    "destination": ["to", "arrive", "arriving in", "arrive in", "into", "reach", "fly to"],
    "date": ["on", "on", "for"],
    "time": ["at", "around", "before", "after"],
    "airline": ["with", "on"],
    "cabin": ["in"],
}
PHRASE_RATES = {"origin": 0.65, "destination": 0.65, "date": 0.6, "time": 0.25, "airline": 0.15, "cabin": 0.15}


def _value(slot: str, rng: random.Random) -> str:
    if slot == "date":
        month, day = rng.choice(MONTHS), rng.choice(ORDINALS)
        return rng.choice([f"{month} {day}", f"{month} {day}", f"the {day} of {month}", rng.choice(WEEKDAYS)])
    if slot == "time":
        hour = rng.randint(1, 12)
        return rng.choice([f"{hour} am", f"{hour} pm", f"{hour}:{rng.choice(['15', '30', '45'])} pm", "noon"])
    return rng.choice({"airline": AIRLINES, "cabin": CABINS}.get(slot, CITIES))


def _utterance(rng: random.Random) -> Utterance:
    intent = rng.choice(list(OPENINGS))
    slots = [slot for slot, rate in PHRASE_RATES.items() if rng.random() < rate] or ["destination"]
    if rng.random() < 0.3:
        rng.shuffle(slots)
    words, spans = rng.choice(OPENINGS[intent]).split(), []
    for slot in slots:
        words += rng.choice(PHRASES[slot]).split()
        value = _value(slot, rng).split()
        spans.append((slot, len(words), len(words) + len(value)))
        words += value
    return Utterance("generated", words, bio_tags(spans, len(words)), intent)


def generate_flights(size: int, seed: int = 0) -> "Dataset":
    """`size` different utterances, in the form that `load_slots` gives."""
    rng = random.Random(seed)
    found: dict[tuple[str, ...], Utterance] = {}
    while len(found) < size:
        utterance = _utterance(rng)
        found[tuple(utterance.words)] = utterance
    return to_dataset(found.values(), "generated flights")
