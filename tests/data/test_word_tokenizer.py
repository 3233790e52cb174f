import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from hf_seq import build_word_tokenizer


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    build_word_tokenizer(["fly to köln", "fly to köln rarely", "飞往 北京"]).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Fly\tTO Ko\u0308ln?", "fly to köln ?"),
        ("fly\u200bto", "fly to"),
        ("rarely", "r ##a ##r ##e ##l ##y"),
        ("ｆｌｙ t\u200do", "fly to"),
        ("飞往南京2日", "飞 往 [UNK] 京 2 [UNK]"),
        ("aж жa", "a ##\ufffd \ufffd ##a"),
        ("[PAD]##a", "[ p ##a ##d ] # # a"),
        ("i’d", "i ' d"),
    ],
)
def test_tokens(tokenizer, text, tokens):
    assert tokenizer.convert_ids_to_tokens(tokenizer(text)["input_ids"]) == [*tokens.split(), "[END]"]


@given(text=st.text())
def test_each_word_has_exactly_one_opening_token(tokenizer, text):
    encoding = tokenizer(text, add_special_tokens=False)
    words = encoding.word_ids()
    opens = [index == 0 or word != words[index - 1] for index, word in enumerate(words)]
    assert [not token.startswith("##") for token in encoding.tokens()] == opens


def test_an_extended_tokenizer_keeps_its_ids_and_casing(tokenizer):
    extended = build_word_tokenizer(["Москва москва"], lowercase=False, base=tokenizer)
    assert extended.get_vocab().items() > tokenizer.get_vocab().items()
    assert extended.tokenize("МОСКВА вам") == ["москва", "в", "##а", "##м"]


def test_case_can_be_kept():
    assert build_word_tokenizer(["May may"] * 2, lowercase=False).tokenize("May may") == ["May", "may"]
