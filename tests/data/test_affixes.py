import pytest
from datasets import Dataset
from transformers import AutoTokenizer, pipeline

from hf_seq import InputError, build_tagger, generate_flights, load_slots


def write_examples(path, examples):
    lines = "".join(f"    - {example}\n" for example in examples)
    path.write_text(f"nlu:\n- intent: order\n  examples: |\n{lines}", encoding="utf-8")
    return path


def split_words(tokenizer, text):
    encoding = tokenizer(text, add_special_tokens=False)
    return [text[slice(*encoding.word_to_chars(word_id))] for word_id in sorted(set(encoding.word_ids()))]


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize(
    ("examples", "expected"),
    [
        (["[Apfel](a)kuchen"], ["Mohn", "KUCHEN"]),
        (["[5](a)m from home"], ["75", "m"]),
        (["[5](a)m from home"], ["from"]),
        (["[2](count)[kg](unit)"], ["31", "kg"]),
        (["بال[مانجو](a)", "ب[مانجو](a)", "ب[تفاح](a)"], ["بال", "ليمون"]),
        (["ب[مانجو](a)", "ب[تفاح](a)"], ["ب", "ليمون"]),
        (["signed by A[cme Works](a)"], ["Amsterdam"]),
        (["Bio[apfel](a)[saft](b)flasche"], ["Bio", "kirsch", "saft", "flasche"]),
        (["[cit](a)y", "[cit](a)y", "a city by the bay " * 7], ["city"]),
    ],
)
def test_the_tokenizer_splits_off_the_affixes_of_slots(tmp_path, examples, expected, lowercase):
    _, tokenizer = build_tagger(load_slots(write_examples(tmp_path / "nlu.yml", examples)), lowercase=lowercase)
    assert split_words(tokenizer, "".join(expected)) == expected


def test_affixes_survive_saving_and_fine_tuning(tmp_path):
    model, tokenizer = build_tagger(load_slots(write_examples(tmp_path / "a.yml", ["Bio[apfel](a)[saft](b)flasche"])))
    for dataset in (load_slots(write_examples(tmp_path / "b.yml", ["[2](a)kg"])), generate_flights(4)):
        tokenizer.save_pretrained(tmp_path / "saved")
        model, tokenizer = build_tagger(dataset, (model, AutoTokenizer.from_pretrained(tmp_path / "saved")))
    assert split_words(tokenizer, "5kg Kiwisaftflasche") == ["5", "kg", "Kiwi", "saft", "flasche"]


def test_both_pipelines_find_slots_inside_words(run, tmp_path):
    examples = [
        f"ein [{fruit}](flavor){dish} bitte"
        for fruit in ("Apfel", "Kirsch", "Nuss", "Mohn")
        for dish in ("kuchen", "saft")
    ]
    examples += [f"send [{weight}](weight)kg of flour" for weight in (2, 5, 10, 25)]
    examples += [f"أريد كعكة بال[{fruit}](flavor)" for fruit in ("فراولة", "مانجو", "ليمون")]
    path = write_examples(tmp_path / "nlu.yml", examples)
    output_directory = tmp_path / "model"
    flags = ["--train", path, "--validation", path, "--max_steps", 60, "--hidden_size", 32, "--embedding_size", 32]
    [scores] = run("train", "slots", *flags, "--output_dir", output_directory)
    assert scores["validation_slot_f1"] == 1
    texts = ["ein Zitronenkuchen bitte", "send 75kg of flour", "أريد كعكة بالنعناع"]
    expected = [[(4, 12)], [(5, 7)], [(13, 18)]]
    predictions = pipeline("slot-filling", model=str(output_directory))(texts)
    assert [[(slot["start"], slot["end"]) for slot in prediction["slots"]] for prediction in predictions] == expected
    predictions = pipeline("token-classification", model=str(output_directory), aggregation_strategy="simple")(texts)
    assert [[(entity["start"], entity["end"]) for entity in entities] for entities in predictions] == expected


def test_building_a_tagger_limits_the_normalized_length():
    with pytest.raises(InputError, match=r"dataset\[0\]: .*after NFKC"):
        build_tagger(Dataset.from_dict({"words": [["\ufdfa" * 200_000]], "tags": [["B-a"]]}))
