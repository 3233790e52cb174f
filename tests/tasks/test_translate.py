import json
import random
import re

import pytest
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSeq2SeqLM, pipeline

from hf_seq import build_translator, generate_phrases
from hf_seq.checkpoints import load_checkpoint
from hf_seq.cli import main
from hf_seq.data.epochs import Epochs
from hf_seq.data.sentences import split_sentences
from hf_seq.translation_plots import trace_translation

SMALL = ["--hidden_size", 48, "--intermediate_size", 48]
ENGLISH, GERMAN = "The old man has seen the dog.", "Der alte Mann hat den Hund gesehen."


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("translator")
    flags = [*SMALL, "--num_train_epochs", 6, "--learning_rate", 0.01, "--eval_steps", 0.5, "--output_dir", folder]
    assert main(["train", "translate", *map(str, flags)]) == 0
    return folder


@pytest.fixture
def translate(trained):
    return pipeline("nse-translation", str(trained))


def write_pairs(prefix, english, german):
    for side, lines in (("en", english), ("de", german)):
        prefix.with_suffix(f".{side}").write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def test_it_learns_the_grammar_and_its_card_works(trained, capsys):
    results, card = json.loads((trained / "results.json").read_text()), (trained / "README.md").read_text()
    assert results["scores"]["test"]["bleu"] > 90 and results["details"]["greedy"]["bleu"] > 90
    assert "A translator from en to de with" in card and results["scores"]["test"]["chrf_signature"] in card
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1].replace('"."', repr(str(trained))), {})
    assert capsys.readouterr().out == GERMAN + "\n"


def test_one_line_out_for_each_line_in(trained, run, tmp_path):
    lines = [ENGLISH, "", "The cat feeds the cow.", " ", ENGLISH]
    (tmp_path / "in.txt").write_text("\r\n".join(lines))
    expected = [GERMAN, "", "Die Katze füttert die Kuh.", "", GERMAN]
    assert run("predict", trained, tmp_path / "in.txt") == [{"translation_text": own} for own in expected]
    assert run("predict", trained, tmp_path / "in.txt", "--output_format", "text", "--num_beams", 1) == expected


def test_a_batch_gives_what_each_text_gives_alone(translate):
    texts = ["", "dog", "The The The", "飞 </s> 🙂", *generate_phrases(5, 1)["en"]]
    assert translate(texts) == [translate(text) for text in texts] == list(translate(iter(texts)))


def test_a_paragraph_is_translated_whole(translate):
    assert translate(" ".join([ENGLISH] * 300) + "\n" + ENGLISH) == {"translation_text": " ".join([GERMAN] * 301)}


@pytest.mark.parametrize("text", ["the old man, " * 500, "x" * 999, "the dog " * 9])
def test_an_overlong_sentence_is_parted_without_loss(translate, text):
    [parts] = translate.parts_of([text])
    assert len(parts) > 1 and max(map(len, parts)) <= translate.model.config.longest_source
    assert [token for part in parts for token in part[:-1]] == translate.tokenizer(text)["input_ids"][:-1]


def test_a_translation_that_runs_on_is_reported(translate, caplog):
    translate([ENGLISH, ""])
    assert not caplog.text
    translate.model.generation_config.suppress_tokens = [0]
    translate([ENGLISH, ""])
    assert "1 of 2 translations ran on" in caplog.text


def test_the_plot_shows_the_translation_that_was_written(trained, translate, run, tmp_path):
    maps, source, _ = trace_translation(translate, ENGLISH)
    assert "".join(source) == f" {ENGLISH}</s>" and "".join(maps["The decoder's reads"][1]) == f" {GERMAN}</s>"
    assert [weights.shape for weights, _ in maps.values()] == [(len(rows), len(source)) for _, rows in maps.values()]
    (tmp_path / "in.txt").write_text("$x^$ dog\n\n")
    run("predict", trained, tmp_path / "in.txt", "--plot", tmp_path / "a.png")
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["a-2.png", "a.png"]


def test_evaluate_knows_the_direction(trained, run, refusal, tmp_path):
    write_pairs(tmp_path / "test", [ENGLISH], [GERMAN])
    [scores] = run("evaluate", trained, "--test", tmp_path)
    assert (scores["bleu"], scores["chrf"], scores["examples"]) == pytest.approx((100, 100, 1))
    flags = ["--source_lang", "de", "--target_lang", "en"]
    assert "translates from en to de" in refusal("evaluate", trained, "--test", tmp_path, *flags)
    assert "num_beams" in refusal("evaluate", trained, "--test", tmp_path, "--num_beams", 0)


def test_every_pair_that_is_left_out_is_listed(tmp_path, capsys):
    write_pairs(tmp_path / "train", ["a", "", "c", "d", "e " * 9], ["x", "y", "z", " ", "w"])
    flags = ["--train", tmp_path / "train", "--source_lang", "en", "--target_lang", "de", "--max_pieces", 5, *SMALL]
    assert (
        main(["train", "translate", *map(str, flags), "--max_steps", "1", "--output_dir", str(tmp_path / "out")]) == 0
    )
    listed = ["2: the source is blank", "4: the target is blank", "5: the source has over 5 pieces"]
    assert (tmp_path / "out/left_out.txt").read_text().splitlines() == [f"train.en:{own}" for own in listed]
    assert "Leaving out 3 training examples" in capsys.readouterr().err
    assert "1 where the target is blank" in (tmp_path / "out/README.md").read_text()


def test_fine_tuning_starts_from_the_checkpoint(trained, run, refusal, tmp_path):
    write_pairs(tmp_path / "train", [ENGLISH], [GERMAN])
    flags = ["--train", tmp_path, "--source_lang", "en", "--target_lang", "de", "--model", trained, "--max_steps", 1]
    [scores] = run("train", "translate", *flags, "--learning_rate", 1e-5, "--output_dir", tmp_path / "out")
    assert scores["validation_bleu"] == pytest.approx(100)
    assert "hidden_size=48" in refusal("train", "translate", *flags, "--hidden_size", 8, "--output_dir", tmp_path / "b")


def test_an_interrupted_run_ends_with_the_same_weights(run, tmp_path, monkeypatch):
    from hf_seq.trainer import TaskTrainer

    flags = ["train", "translate", *SMALL, "--max_steps", 8, "--save_steps", 3, "--eval_steps", 8, "--output_dir"]
    monkeypatch.setattr("hf_seq.tasks.translate.TranslateTask.evaluate", lambda *_: {"bleu": 1.0, "chrf": 1.0})
    run(*flags, tmp_path / "whole")
    step = TaskTrainer.training_step

    def interrupted(trainer, *arguments, **options):
        if trainer.state.global_step == 5:
            raise KeyboardInterrupt
        return step(trainer, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(TaskTrainer, "training_step", interrupted)
        assert main(list(map(str, [*flags, tmp_path / "broken"]))) == 130
    run(*flags, tmp_path / "broken")
    weights = [AutoModelForSeq2SeqLM.from_pretrained(tmp_path / name).state_dict() for name in ("whole", "broken")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


class Lengths(list):
    def draw(self, indices, rng):
        return list(indices), [self[index] for index in indices]


def even_batches(lengths, size):
    epochs = Epochs(Lengths(lengths), size, 0, even=True)
    return [epochs[position] for position in range(len(epochs))]


@given(st.lists(st.integers(1, 500), min_size=1, max_size=80), st.integers(1, 5))
def test_even_batches_hold_every_example_once_and_none_is_empty(lengths, size):
    batches = even_batches(lengths, size)
    assert all(batches) and sorted(index for batch in batches for index in batch) == list(range(len(lengths)))


def test_even_batches_hold_equal_numbers_of_tokens():
    lengths = random.Random(0).choices(range(1, 60), k=640)
    totals = [sum(lengths[index] for index in batch) for batch in even_batches(lengths, 32)]
    assert max(totals) - min(totals) < 120


@pytest.mark.parametrize("num_beams", [1, 2, 5])
def test_settled_sources_are_dropped_and_the_translations_stay_the_same(trained, num_beams):
    _, translate = load_checkpoint(str(trained), "cpu")
    model, rows = translate.model, []
    texts = [" ".join(text.split()[: 1 + at]) for at, text in enumerate(generate_phrases(12, seed=9)["en"])]
    inputs = translate.tokenizer(texts, padding=True, return_tensors="pt")
    model.lm_head.register_forward_hook(lambda _, given, logits: rows.append(len(logits)))
    dropping = model.generate(**inputs, num_beams=num_beams)
    assert rows[0] == 12 * num_beams > 2 * rows[-1]
    rows.clear()
    assert dropping.tolist() == model.generate(**inputs, num_beams=num_beams, do_sample=False).tolist()
    assert set(rows) == {12 * num_beams}


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("そうですか？はい！行きます。", 3),
        ("Es kostet ca. 5 Euro bzw. mehr. Gut.", 2),
        ("3. Oktober", 1),
        ("go . stay .", 2),
    ],
)
def test_sentences_end_where_a_reader_would_end_them(text, count):
    assert len(split_sentences(text)) == count


@pytest.mark.parametrize(("max_pieces", "most"), [(256, 2), (5, 1)])
def test_a_line_goes_whole_only_with_as_many_sentences_as_training_showed(max_pieces, most):
    texts = ["go home ."] * 90 + ["go home . go home ."] * 10
    model, tokenizer = build_translator(Dataset.from_dict({"en": texts, "de": texts}), max_pieces=max_pieces)
    translate = pipeline("nse-translation", model=model, tokenizer=tokenizer, device="cpu")
    assert list(map(len, translate.parts_of(["go . go .", "go . go . go ."]))) == [3 - most, 3]


def test_stop_strings_end_a_translation(trained):
    _, translate = load_checkpoint(str(trained), "cpu")
    model, tokenizer = translate.model, translate.tokenizer
    inputs = tokenizer("The old man has seen the dog.", return_tensors="pt")
    written = model.generate(**inputs, num_beams=1, stop_strings=["Mann"], tokenizer=tokenizer)
    assert tokenizer.decode(written[0], skip_special_tokens=True) == "Der alte Mann"


@pytest.mark.parametrize("penalty", ["nan", "inf", "-inf", "1000", "-1000", "5.01"])
def test_length_penalty_out_of_range_is_rejected_before_any_input_is_read(trained, translate, refusal, penalty):
    expected = f"length_penalty must be a number from -5 to 5, got {float(penalty)}."
    assert expected in refusal("predict", trained, "missing.txt", f"--length_penalty={penalty}")
    with pytest.raises(ValueError, match=expected):
        translate(iter([]), length_penalty=float(penalty))
    with pytest.raises(ValueError, match=expected):
        pipeline("nse-translation", translate.model, tokenizer=translate.tokenizer, length_penalty=float(penalty))


@pytest.mark.parametrize("options", [{"num_beams": 2.5}, {"num_beams": "2"}, {"length_penalty": "1"}])
def test_search_options_of_a_wrong_type_are_rejected(translate, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        translate(ENGLISH, **options)


@pytest.mark.parametrize("penalty", [-0.5, 0, 5])
def test_length_penalty_within_range_is_accepted(translate, penalty):
    assert translate(ENGLISH, length_penalty=penalty)["translation_text"].startswith("Der alte Mann")


def test_card_details_contain_no_text_and_no_directory(trained):
    task, translate = load_checkpoint(str(trained), "cpu")
    pairs = Dataset.from_dict({"en": [ENGLISH], "de": [GERMAN]})
    details = json.dumps(task.card_details(translate, {"train": pairs, "validation": pairs}))
    assert not any(text in details for text in (trained.name, "old man", "alte Mann"))


@pytest.mark.parametrize(
    "text", ["😊", "12", "---", "1.  2.  3.", "https://example.com/A, a@b.org!", "1 2 " * 500 + "3"]
)
def test_text_without_words_is_copied(translate, text):
    assert translate(text) == {"translation_text": text}
    assert translate.parts_of([text]) == [[]]


@pytest.mark.parametrize(
    "template",
    [
        "{0} 😊",
        "{0} 12. {0}",
        "{0} --- {0}",
        "{0} 12",
        "{0} https://example.com/A. {0}",
        "<p>{0}</p><p>{0}</p>",
        "- {0}",
    ],
)
def test_wordless_text_around_sentences_is_copied(translate, template):
    assert translate(template.format(ENGLISH))["translation_text"] == template.format(GERMAN)


def test_tags_stay_around_their_word(translate):
    output = translate("The old <b>man</b> has seen the dog.")["translation_text"]
    assert output == "Der alte <b>Mann</b> hat den Hund gesehen."


@pytest.mark.parametrize("training_text", ["it &apos;s a dog , he said .", "他看见了狗。", ENGLISH])
@pytest.mark.parametrize("template", ["the dog saw {}, ", "他看见{}了"])
def test_an_untrained_network_keeps_every_span(training_text, template):
    pairs = Dataset.from_dict({"source": [training_text] * 2, "target": [training_text] * 2})
    model, tokenizer = build_translator(pairs, hidden_size=8, intermediate_size=8)
    translate = pipeline("nse-translation", model=model, tokenizer=tokenizer, device="cpu", num_beams=1)
    spans = [f"https://Example.com/{index}?a&amp;B" for index in range(8)] + ["Help@Example.com", "👍🏽", "5521-0987"]
    output = translate("".join(map(template.format, spans)))["translation_text"]
    assert [output.count(span) for span in spans] == [1] * len(spans)


def test_a_closing_quote_stays_with_its_tokenised_sentence():
    texts = ["he said , &quot; go . &quot;"] * 10
    model, tokenizer = build_translator(Dataset.from_dict({"en": texts, "de": texts}), hidden_size=8)
    translate = pipeline("nse-translation", model=model, tokenizer=tokenizer, device="cpu")
    expected = [[tokenizer(text)["input_ids"]] for text in (texts[0], "go .")]
    assert translate.parts_of([texts[0], "go . 12"]) == expected


def build_pipeline_that_prefers(tokens):
    """Build a pipeline for tokenised text whose network ranks `tokens` first at every step."""
    texts = ["he said , &quot; go . &quot;"] * 10
    model, tokenizer = build_translator(Dataset.from_dict({"en": texts, "de": texts}), hidden_size=8)
    bias = torch.zeros(len(tokenizer))
    bias[tokenizer.convert_tokens_to_ids(tokens)] = 100.0 * torch.arange(len(tokens), 0, -1)
    model.lm_head.register_forward_hook(lambda module, inputs, logits: logits + bias)
    return pipeline("nse-translation", model=model, tokenizer=tokenizer, device="cpu")


@pytest.mark.parametrize("num_beams", [1, 2])
def test_a_text_with_words_never_has_an_empty_translation(num_beams):
    translate = build_pipeline_that_prefers(["</s>", "▁", "▁go"])
    outputs = translate(["he said .", "", "he"], num_beams=num_beams)
    assert [output["translation_text"] for output in outputs] == ["go", "", "go"]


def test_the_digits_of_an_escape_are_not_restored_as_a_number():
    translate = build_pipeline_that_prefers(["</s>", "▁go"])
    assert translate("he &#124; said")["translation_text"] == "go"
