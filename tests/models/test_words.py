import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import RnnTaggerConfig
from hf_seq.models.word_embeddings import WordEmbeddings
from hf_seq.models.words import hash_trigram, read_words, spell

TOKENS = ["[PAD]", "[UNK]", "a", "b", "7", "##a", "##b", "##7", "ab", "bab7"]
SPELLINGS = torch.tensor([spell(token) for token in TOKENS], dtype=torch.int32)
CELLS = st.tuples(st.integers(1, len(TOKENS) - 1), st.booleans())


@given(
    rows=st.integers(0, 6).flatmap(lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), min_size=1, max_size=3))
)
def test_words_equal_those_of_joined_strings(backend, rows):
    cells = (
        torch.tensor(rows, dtype=torch.long).view(len(rows), -1, 2) if rows[0] else torch.zeros(len(rows), 0, 2).long()
    )
    words = read_words(cells[..., 0].contiguous(), cells[..., 1].bool(), SPELLINGS, 1000, 0, 1)
    bags = torch.tensor_split(words.trigrams, words.trigram_starts[1:])
    for index, row in enumerate(rows):
        expected = []
        for column, (token, real) in enumerate(row):
            if real and expected and TOKENS[token].startswith("##"):
                expected[-1] = (1, expected[-1][1], expected[-1][2] + TOKENS[token][2:])
            elif real:
                expected.append((token, column, TOKENS[token].removeprefix("##")))
        assert words.lengths[index] == words.mask[index].sum() == len(expected)
        width = words.ids.shape[1]
        for place, (token, column, text) in enumerate(expected + [(0, 0, "")] * (width - len(expected))):
            codes = [0, *map(ord, text.replace("7", "0")), 0]
            trigrams = [hash_trigram(*codes[at : at + 3], 1000) for at in range(len(text))]
            assert (words.ids[index, place], words.first_token[index, place]) == (token, column)
            assert bags[index * width + place].tolist() == trigrams


def test_english_trigrams_spread_evenly_over_the_buckets():
    letters = torch.arange(ord("a"), ord("z") + 1)
    counts = hash_trigram(*torch.cartesian_prod(letters, letters, letters).T, 4096).bincount()
    assert counts.max() <= 14 and (counts > 0).sum() > 3950


def test_an_id_outside_the_vocabulary_is_refused(backend):
    with pytest.raises(IndexError):
        read_words(torch.tensor([[len(TOKENS)]]), torch.tensor([[True]]), SPELLINGS, 10, 0, 1)


def test_word_vectors_are_the_same_without_gradients_and_under_a_hook():
    embeddings = WordEmbeddings(RnnTaggerConfig(vocab_size=len(TOKENS), embedding_size=19)).eval()
    embeddings.spellings = torch.tensor(list(map(spell, TOKENS)))
    ids = torch.randint(len(TOKENS), (9, 12))
    words = embeddings.read(ids, torch.rand(9, 12) < torch.linspace(0, 1, 9)[:, None])
    expected = embeddings(words)
    with torch.no_grad():
        torch.testing.assert_close(embeddings(words), expected)
        for layer in embeddings.children():
            layer.register_forward_hook(lambda layer, inputs, outputs: 2 * outputs)
        torch.testing.assert_close(embeddings(words), 2 * expected)
