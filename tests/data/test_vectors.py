import pytest
import torch
from torch.testing import assert_close
from transformers import BertConfig, BertModel, BertTokenizer

from hf_seq import InputError, build_tagger, generate_flights
from hf_seq.data.vectors import load_vectors


def direction(vector):
    return torch.nn.functional.normalize(torch.as_tensor(vector).float(), dim=0)


@pytest.mark.parametrize("header", ["", "5 2\n"])
def test_a_tagger_starts_from_a_vector_file_and_knows_its_common_words(tmp_path, header):
    (tmp_path / "v.txt").write_text(header + "Zurich 3 4\nzurich 9 9\n. . . 1 1\nrare 1 1 \n\nto 0 -1\n")
    model, tokenizer = build_tagger(
        generate_flights(20), vectors=str(tmp_path / "v.txt"), extra_vector_words=3, embedding_size=3
    )
    table = model.get_input_embeddings().weight
    assert_close(direction(table[tokenizer("Zurich")["input_ids"][0]]), direction([3, 4, 0]))
    assert_close(direction(table[tokenizer("to")["input_ids"][0]]), direction([0, -1, 0]))
    assert "rare" not in tokenizer.get_vocab()


def test_wide_vectors_keep_their_distances(tmp_path):
    wide = torch.randn(6, 2) @ torch.randn(2, 9) + 5
    (tmp_path / "v.txt").write_text("".join(f"w{i} {' '.join(map(str, row))}\n" for i, row in enumerate(wide.tolist())))
    narrow = torch.stack(list(load_vectors(str(tmp_path / "v.txt"), [], 10, 2, True).values()))
    assert_close(direction(torch.pdist(narrow)), direction(torch.pdist(wide)))


def test_a_model_gives_each_word_the_mean_of_its_pieces(tmp_path):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "os", "##lo", "rome"]
    BertTokenizer({piece: index for index, piece in enumerate(pieces)}).save_pretrained(tmp_path)
    bert = BertModel(BertConfig(vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1))
    bert.save_pretrained(tmp_path)
    vectors = load_vectors(str(tmp_path), ["oslo", "lima"], 10, 4, True)
    assert set(vectors) == {"oslo", "os", "rome"}
    assert_close(direction(vectors["oslo"]), direction(bert.get_input_embeddings().weight[5:7].mean(0)))


@pytest.mark.parametrize("line", ["b 1", "b 1 x", "b 1 nan", "b 1 2 3"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "v.txt").write_text(f"a 1 2\n{line}\n")
    with pytest.raises(InputError, match=r"v\.txt:2: expected a word and 2 numbers"):
        load_vectors(str(tmp_path / "v.txt"), [], 10, 2, True)
