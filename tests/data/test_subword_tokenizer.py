import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from hf_seq import build_subword_tokenizer, generate_phrases

PHRASES = generate_phrases(200)


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    build_subword_tokenizer(PHRASES["en"][:], PHRASES["de"][:]).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


def round_trip(tokenizer, text):
    return tokenizer.decode(tokenizer(text)["input_ids"], skip_special_tokens=True)


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"], exclude_characters="▁", max_codepoint=0x2FFF)))
def test_any_text_comes_back_as_it_was(tokenizer, text):
    assert round_trip(tokenizer, text) == unicodedata.normalize("NFC", " ".join(text.split()))


@pytest.mark.parametrize("text", ["a </s> b <pad>", "<0x41> &amp; x@@ y", "Don't, z.B. 3,5 € ( ja ) ! 飞 🙂"])
def test_text_stays_text(tokenizer, text):
    assert round_trip(tokenizer, text) == text


def test_it_is_the_same_each_time_and_within_its_size():
    first, second = (build_subword_tokenizer(PHRASES["en"][:], PHRASES["de"][:], 400) for _ in range(2))
    assert first.backend_tokenizer.to_str() == second.backend_tokenizer.to_str() and len(first) == 400


def test_raw_input_is_made_like_tokenised_training_text():
    english = ["it &apos;s late , &quot; she said &quot; .", "about 3,000 dol@@ lars ?", "mr. smith ( u.s. ) is here ."]
    german = ["es ist spät , z.b. heute .", "etwa 3.000 dollar ?", "herr smith ist da ."]
    tokenizer = build_subword_tokenizer(english, german)
    assert (
        round_trip(tokenizer, 'It’s late, "she said".')
        == round_trip(tokenizer, english[0])
        == 'it \'s late , " she said " .'
    )
    assert round_trip(tokenizer, "About 3,000 dollars?") == round_trip(tokenizer, english[1]) == "about 3,000 dollars ?"
    assert round_trip(tokenizer, "Mr. Smith (U.S.) is here.") == english[2]
    assert [round_trip(tokenizer, text) for text in german] == german


def test_the_pieces_are_the_same_each_time_though_rare_letters_tie():
    texts = [chr(0x4E00 + at) + " a" for at in range(500)]
    first, second = (build_subword_tokenizer(texts, texts, 400).get_vocab() for _ in range(2))
    assert first == second and len(first) <= 400


@pytest.mark.parametrize(
    ("target", "expected"), [("c&apos; est la mai@@ son .", "c' est la maison ."), ("La mai@@ son.", "La maison.")]
)
def test_markup_is_decoded_when_only_the_targets_are_preprocessed(target, expected):
    tokenizer = build_subword_tokenizer(["It is the house."], [target])
    assert round_trip(tokenizer, target) == expected
