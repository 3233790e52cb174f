import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq import InputError, load_slots

NLU = """version: "3.1"
# Flights
nlu:
- intent: book
  examples: |
    - fly to [New York](city), # 007
    # a comment

    - [NYC](city:New York) to [Oslo]{"entity": "city", "role": "to", "value": "OSL"}
- synonym: New York
  examples: |
    - NYC
- intent: no
  examples:
  - text: |
      null [sic]
    metadata: {mood: bad}
  - NA
"""
EXPECTED = [
    ("fly to New York , # 007", "O O B-city I-city O O O", "book"),
    ("NYC to Oslo", "B-city O B-city.to", "book"),
    ("null [sic]", "O O", "no"),
    ("NA", "O", "no"),
]


def read(path):
    return [(" ".join(row["words"]), " ".join(row["tags"]), row["intent"]) for row in load_slots(path)]


@pytest.mark.parametrize("text", [NLU, "\ufeff" + NLU.replace("\n", "\r\n").strip(), NLU.replace("intent:", "Intent:")])
def test_marks_become_tags(tmp_path, text):
    (tmp_path / "nlu.yml").write_bytes(text.encode())
    (tmp_path / "stories.yml").write_text("stories: []")
    assert read(tmp_path / "nlu.yml") == read(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(city),", "(city,", ":6: .*broken"),
        ("](city),", "] (city),", ":6: .*broken"),
        ("[New York]", "[]", ":6: a slot needs"),
        ('"role"', "role", ":9: .*not valid JSON"),
        ("- [NYC]", "[NYC]", ":9: expected `- `"),
        ("- intent: no", "  intent: no", ":14: `examples` stands twice"),
        ("- intent: book", "- intents: book", ":4: expected an `intent`"),
        ("  - NA", "\t- NA", ":18: not valid YAML"),
        ("nlu:", "rules:", ": expected Rasa's"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, old, new, message):
    (tmp_path / "nlu.yml").write_text(NLU.replace(old, new))
    with pytest.raises(InputError, match=f"nlu.yml{message}"):
        read(tmp_path / "nlu.yml")


WORDS = st.lists(st.text("aé飞0#\"'-:", min_size=1, max_size=4), min_size=1, max_size=3)
PHRASES = st.lists(st.tuples(WORDS, st.sampled_from([None, "city", "day"])), min_size=1, max_size=4)


@given(st.lists(PHRASES, min_size=1, max_size=4))
def test_what_is_written_reads_back(tmp_path, utterances):
    lines, expected = [], []
    for phrases in utterances:
        lines.append(" ".join(f"[{' '.join(words)}]({slot})" if slot else " ".join(words) for words, slot in phrases))
        tags = [f"{'BI'[at > 0]}-{slot}" if slot else "O" for words, slot in phrases for at in range(len(words))]
        expected.append((" ".join(word for words, _ in phrases for word in words), " ".join(tags), "x"))
    text = "nlu:\n- intent: x\n  examples: |\n" + "".join(f"    - {line}\n" for line in lines)
    (tmp_path / "nlu.yaml").write_text(text, "utf-8")
    assert read(tmp_path / "nlu.yaml") == expected


@given(st.lists(st.tuples(st.integers(0, len(NLU)), st.integers(0, 9), st.text('[](){}:-|&*!"\n a', max_size=3))))
def test_any_damage_gives_examples_or_our_own_error(tmp_path, edits):
    text = NLU
    for at, length, new in edits[:3]:
        text = text[:at] + new + text[at + length :]
    (tmp_path / "nlu.yml").write_text(text)
    try:
        assert all(len(words.split()) == len(tags.split()) for words, tags, _ in read(tmp_path / "nlu.yml"))
    except InputError as error:
        assert "nlu.yml" in str(error)
