import pytest
import sacrebleu

from hf_seq.metrics import TranslationScores


def scores(predictions, references, **more):
    return TranslationScores(keep_in_memory=True).compute(predictions=predictions, references=references, **more)


def test_each_hypothesis_meets_its_own_reference():
    found = scores(["a b c d", "e f g h"], ["a b c d", "w x y z"])
    assert (found["bleu"], found["chrf"]) == pytest.approx((50, 50))
    assert "tok:13a" in found["bleu_signature"] and "nc:6" in found["chrf_signature"]


def test_escapes_and_split_words_do_not_change_the_score():
    found = scores(['it \'s a " big " dog .'], ["it &apos;s a &quot; sm@@ all &quot; dog ."])
    assert found["bleu"] == pytest.approx(100 * (7 / 8 * 5 / 7 * 3 / 6 * 1 / 5) ** 0.25)
    assert "tok:none" in found["bleu_signature"]


def test_case_counts_unless_it_is_said_not_to():
    found = scores(["the dog runs fast."], ["The dog runs fast."])
    assert found["bleu"] < 70 and found["bleu_lowercase"] == pytest.approx(100)


def test_short_pairs_are_short_on_both_sides():
    long = " ".join("a" * 26)
    found = scores(["a b c d", "x", "x"], ["a b c d", long, "e f g h"], sources=[" ".join("a" * 25), "a", long])
    assert found["bleu_short"] == pytest.approx(100) and found["bleu"] < 10


@pytest.mark.parametrize(("text", "splitting"), [("我们明天飞往北京", "zh"), ("あしたは東京へいきます", "char")])
def test_unspaced_scripts_are_split(text, splitting):
    found = scores([text[:-1] + "x"], [text])
    assert 70 < found["bleu"] < 100 and f"tok:{splitting}" in found["bleu_signature"]


@pytest.mark.parametrize(
    ("prediction", "reference"),
    [
        ("the do@@ g is &quot; here &quot; .", 'the dog is " here " .'),
        ("Tom &amp; Jerry don&apos;t run.", "Tom & Jerry don't run."),
        ("Tom & Jerry don't run.", "Tom &amp; Jerry don&apos;t run."),
    ],
)
def test_markup_in_predictions_or_raw_references_is_scored_literally(prediction, reference):
    expected = sacrebleu.corpus_chrf([prediction], [[reference]]).score
    assert scores([prediction], [reference])["chrf"] == pytest.approx(expected)
    assert expected < 90


def test_subword_marks_are_decoded_in_untokenised_references():
    assert scores(["The small dog runs."], ["The sm@@ all dog runs."])["bleu"] == pytest.approx(100)


def test_pairs_with_a_blank_side_are_scored():
    predictions = ["a b c d e", "", "f g h i"]
    references = ["a b c d e", "w x y z z z", ""]
    expected = sacrebleu.corpus_bleu(predictions, [references]).score
    assert scores(predictions, references)["bleu"] == pytest.approx(expected)
    assert expected < 60


def test_a_wrong_number_of_sources_is_rejected():
    with pytest.raises(ValueError, match="each of 2 references, got 1"):
        scores(["a", "b"], ["a", "b"], sources=["a"])
