import random
from collections import Counter

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import SlotExamples, build_tagger, generate_flights
from hf_seq.data.epochs import Epochs, Shares
from hf_seq.data.holdout import choose_holdout
from hf_seq.data.tags import find_spans


def test_tags_spread_over_split_words_but_not_over_spelled_letters():
    data = Dataset.from_dict({"words": [["to", "st.", "abc", "to"]], "tags": [["O", "B-city", "I-city", "B-x"]]})
    model, tokenizer = build_tagger(data)
    example = SlotExamples(data, tokenizer, model.config)[0]
    assert model.config.tags == ("O", "B-city", "I-city", "B-x", "I-x")
    assert tokenizer.convert_ids_to_tokens(example["input_ids"]) == ["to", "s", "##t", ".", "a", "##b", "##c", "to"]
    assert example["labels"] == [0, 1, -100, 2, 2, -100, -100, 3]


def test_variations_keep_the_slots_and_use_only_their_own_values():
    data = generate_flights(60)
    model, tokenizer = build_tagger(data, min_count=1)

    def slots(examples):
        return [
            [(slot, *row["input_ids"][a:b]) for slot, a, b in find_spans([model.config.tags[i] for i in row["labels"]])]
            for row in examples.draw(range(60), random.Random(0))[0]
        ]

    plain = slots(SlotExamples(data, tokenizer, model.config))
    assert slots(SlotExamples(data, tokenizer, model.config, punctuation_noise=1)) == plain
    swapped = slots(SlotExamples(data, tokenizer, model.config, value_swap=1))
    assert swapped != plain
    assert [[slot for slot, *_ in row] for row in swapped] == [[slot for slot, *_ in row] for row in plain]
    assert {slot for row in swapped for slot in row} <= {slot for row in plain for slot in row}


def test_rare_intents_are_repeated():
    intents = ["common"] * 128 + ["fair"] * 16 + ["rare"]
    data = Dataset.from_dict({"words": [["a"]] * 145, "tags": [["O"]] * 145, "intent": intents})
    model, tokenizer = build_tagger(data)
    examples = SlotExamples(data, tokenizer, model.config, repeat_rare_intents=True)
    assert Counter(examples[index]["intent_ids"] for index in range(len(examples))) == {0: 128, 1: 16, 2: 4}


class Numbers:
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def draw(self, indices, rng):
        return [(index, rng.random()) for index in indices], [index % 10 for index in indices]


@given(size=st.integers(1, 300), batch_size=st.integers(1, 9), start=st.integers(0, 899))
def test_each_epoch_holds_each_example_once_and_any_position_can_be_resumed(size, batch_size, start):
    epochs = Epochs(Numbers(size), batch_size, seed=1)
    stream = [epochs[position] for position in range(3 * len(epochs))]
    examples = [example for batch in stream for example in batch]
    for epoch in range(3):
        assert sorted(index for index, _ in examples[epoch * size : (epoch + 1) * size]) == list(range(size))
    assert Epochs(Numbers(size), batch_size, seed=1)[start % len(stream)] == stream[start % len(stream)]
    assert len(set(examples)) == len(examples)


@given(size=st.integers(1, 40), batch_size=st.integers(1, 9), steps=st.integers(1, 3), count=st.integers(1, 3))
def test_the_shares_of_a_batch_hold_each_of_its_examples_once(size, batch_size, steps, count):
    epochs = Epochs(Numbers(size), batch_size, seed=1)
    ranks = [Shares(epochs, lambda piece: {"piece": piece}, steps, rank, count) for rank in range(count)]
    for at in range(2 * len(epochs)):
        pieces = [shares[at * steps + step] for shares in ranks for step in range(steps)]
        assert all(own["piece"] for own in pieces)
        assert sorted(row for own in pieces if not own["is_filler"] for row in own["piece"]) == sorted(epochs[at])


def test_batches_are_of_similar_length():
    epochs = Epochs(Numbers(1024), 8, seed=0)
    batches = [[index % 10 for index, _ in epochs[position]] for position in range(128)]
    assert max(max(batch) - min(batch) for batch in batches) == 1
    assert batches[:32] != sorted(batches[:32])


@pytest.mark.parametrize("seed", range(5))
def test_the_holdout_is_a_seeded_tenth_that_leaves_every_label(seed):
    labels = [{index // 2} for index in range(200)]
    held = choose_holdout(labels, range(200), seed)
    assert len(held) == 20 and held == choose_holdout(labels, range(200), seed) != choose_holdout(
        labels, range(200), seed + 1
    )
    assert max(Counter(index // 2 for index in held).values()) == 1
