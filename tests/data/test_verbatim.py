import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_seq.data.limits import MAX_TEXT_CHARACTERS
from hf_seq.data.verbatim import Alignment, build_segment, mask_spans, restore_spans, unmask_spans

SPANS = [
    *"""https://example.com/returns HTTP://Example.com/A_(b)?x=1&amp;y=%20#top www.example.org/a example.com t.co/Ab
    https://ja.wikipedia.org/wiki/東京 mailto:a@b.org help@example.com first.o'neil+tag@sub.example.co.uk
    😊 👨‍👩‍👧‍👦 👍🏽 🇩🇪 1️⃣ #️⃣ ❤️ ℹ️ :-) :smile: 5521-0987 ORD-7 inv-123 #4711 90210 007 2024-01-05 1Z999AA10123456784
    550e8400-e29b-41d4-a716-446655440000 v2.1 1.2.3 3.15.0rc1 192.168.0.1:8080 /usr/local/bin ~/notes.txt ../src/
    C:\\Users\\Ann\\a.txt report.pdf .gitignore @ann_b #sunset user_id getName os.path.join src/a.scala print()
    --dry-run $HOME {name} {0:.2f} {} ${total} %s %1$s %(name)s %.2f %PATH% <b> </b> <br/> &nbsp; [b] A4 ---""".split(),
    "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "{{ user.name }}",
    "`git  commit. Now`",
    "<code>a < b</code>",
    '<a href="https://example.com" class="x y">',
    "+49 30 1234567",
    "\ufffc",
]
WORDS = """well-known mother-in-law e.g. z.B. U.S. U.S.A. Ph.D. a.m. etc. 2nd 21st 1990s mid-1990s 3D 10-year-old 5km
    400-fache top-10 and/or km/h 24/7 1/2 3.5 1,000,000 1.000.000 50% 50%ig $5 5:30 don't R&D McDonald wait...what
    so--then Straße 東京 a<b f**k runs.the 21.september v.chr dr.watson""".split()


def restore(text, translation, links=()):
    """Restore with an alignment in which each `(target word, source word)` of `links` has all of the attention."""

    def align(source, target):
        weights = np.zeros((len(target), len(source)))
        for target_word, source_word in links:
            start = target.index(target_word)
            weights[start : start + len(target_word), source.index(source_word)] = 1
        return Alignment(weights, np.arange(len(source)) + 1, np.arange(len(target)) + 1)

    masked_text, spans = mask_spans(text)
    return restore_spans(build_segment(masked_text, iter(spans)), translation, align)


@pytest.mark.parametrize("template", ["See {} now", "See {}.", "See ({}), or not"])
def test_spans_are_detected_exactly(template):
    spans = [span for span in SPANS if template == "See {} now" or span not in (":-)", ":smile:", "---", "--dry-run")]
    assert [mask_spans(template.format(span))[1] for span in spans] == [[span] for span in spans]


@pytest.mark.parametrize("span", ["https://example.com/a", "help@example.com", "5521-0987", "😊", "{name}", "`a b`"])
@pytest.mark.parametrize("template", ["请访问{}了解更多。", "{}を見て", "ดูที่{}นะ"])
def test_spans_are_detected_without_spaces(template, span):
    assert mask_spans(template.format(span))[1] == [span]


def test_ordinary_words_are_not_spans():
    assert [span for word in WORDS for span in mask_spans(f"It is {word} here")[1]] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A `red dog' and a `black cat' run.", []),
        ("A ``red dog'' and a ``black cat'' run.", []),
        ("A man {in a red hat} greets {first name}.", ["{first name}"]),
        ("He is No. 5.", []),
        ("See p. 12. It helps.", []),
        ("Die CO2-Emissionen sinken.", ["CO2"]),
        ("Use ab12-cdef-3456 now.", ["ab12-cdef-3456"]),
        ("A **bold**ly un**real**istic plan", ["**"] * 4),
    ],
)
def test_prose_next_to_code_punctuation_is_translated(text, expected):
    assert mask_spans(text)[1] == expected


@pytest.mark.parametrize(
    ("text", "translation", "link"),
    [
        ("Go at 5 pm.", "Geh um 17 Uhr.", ("17", "5")),
        ("Go at 5 pm.", "Geh um 17.00 Uhr.", ("17.00", "5")),
        ("Go at 5:00 pm.", "Geh um 17 Uhr.", ("17", "00")),
        ("Go at 5:30 pm.", "Geh um 17.30 Uhr.", ("17.30", "30")),
        ("Go at 5:30.", "Geh um 5.30 Uhr.", ("5.30", "5")),
        ("Go at 5:30.", "Geh um halb sechs.", ("sechs", "5")),
        ("Geh um 17.30 Uhr.", "Go at 5:30 pm.", ("5", "17")),
        ("It has 2,000,000 users.", "Es hat 2 Millionen Nutzer.", ("2", "2")),
        ("It has 1.5 billion users.", "Tiene 1.500 millones de usuarios.", ("1.500", "1.5")),
        ("In 2009 300 men came.", "2009 kamen 300 Männer.", ("2009", "2009")),
        ("Drive 100 miles.", "Fahr 160 km.", ("160", "100")),
        ("Es sind 30 Grad.", "It is 86 degrees Fahrenheit.", ("86", "30")),
        ("Pay 25,100 yen.", "2万5100円です。", ("2", "25")),
    ],
)
def test_a_number_in_another_notation_is_left_as_translated(text, translation, link):
    assert restore(text, translation, [link]) == translation


def test_an_altered_number_with_an_unconverted_unit_is_corrected():
    assert restore("Drive 137 miles.", "Fahr 13 Meilen.", [("13", "137")]) == "Fahr 137 Meilen."


def test_moses_escapes_are_text_for_a_tokenizer_that_decodes_them():
    assert mask_spans("it &apos;s at http://a.org/?b&amp;c .", decodes_escapes=True)[1] == ["http://a.org/?b&amp;c"]


@given(st.lists(st.sampled_from([*SPANS, *WORDS, " ", "\n", ".", "\ufff9"])).map("".join))
def test_masking_is_reversible(text):
    masked_text, spans = mask_spans(text)
    assert unmask_spans(masked_text, iter(spans)) == text


@pytest.mark.parametrize("unit", ["a", "1.", "a-", "<a ", "{", "[", "]("])
def test_input_at_the_size_limit_is_masked(unit):
    """A pattern with quadratic time would need minutes here."""
    text = unit * (MAX_TEXT_CHARACTERS // len(unit))
    masked_text, spans = mask_spans(text)
    assert unmask_spans(masked_text, iter(spans)) == text


@pytest.mark.parametrize(
    ("text", "translation", "links", "expected"),
    [
        ("See a.org or b.org now.", "Sieh 26 oder 25.", [], "Sieh b.org oder a.org."),
        ("See a.org 25 times.", "25 mal 26 sehen.", [], "25 mal a.org sehen."),
        ("See a.org now.", "Sieh 25 25 an.", [], "Sieh a.org an."),
        ("See a.org now.", "Die 25-Seite.", [], "Die a.org -Seite."),
        ("See a.org now.", "Sieh Hunde an.", [("Hunde", "25")], "Sieh a.org an."),
        ("See a.org now.", "看二十五吧。", [("二十五", "25")], "看a.org吧。"),
        ("See a.org now.", "Sieh jetzt.", [("Sieh", "See"), ("jetzt", "now")], "Sieh a.org jetzt."),
        ("See a.org.", "Sieh nach.", [], "Sieh nach a.org."),
        ("See a.org.", "", [], "a.org"),
        ("An MP3 player", "ein mp3-spieler", [], "ein MP3-spieler"),
        ("😊 Thanks 🎉!", "Danke!", [], "😊 Danke 🎉!"),
        ("<p>Thanks!</p>", "Danke!", [], "<p>Danke!</p>"),
        (
            "A <b>red</b> dog",
            "Ein roter Hund",
            [("Ein", "A"), ("roter", "red"), ("Hund", "dog")],
            "Ein <b>roter</b> Hund",
        ),
        ("It is 1,250.5 m.", "Es sind 1.250,5 m.", [], "Es sind 1.250,5 m."),
        ("In 1987 it fell.", "1978 fiel es.", [("1978", "1987")], "1987 fiel es."),
        ("Take order 5521.", "Nimm den Auftrag.", [], "Nimm den Auftrag 5521."),
        ("Take 12 eggs.", "Nimm zwölf Eier.", [("zwölf", "12")], "Nimm zwölf Eier."),
        ("Go at 5:30.", "Geh um 10 Uhr.", [("10", "30")], "Geh um 5:30 Uhr."),
        ("Take 50 eggs.", "Nimm 62 Eier.", [("62", "50")], "Nimm 50 Eier."),
        ("Take 40,000 eggs.", "Nimm 30.000 Eier.", [("30.000", "40")], "Nimm 40.000 Eier."),
        ("Take 5 million.", "Nimm 8 Millionen.", [("8", "5")], "Nimm 5 Millionen."),
    ],
)
def test_spans_and_numbers_are_restored_at_their_positions(text, translation, links, expected):
    assert restore(text, translation, links) == expected


@given(
    st.lists(st.sampled_from(["a.org", "B7", "😊", "<i>", "{x}", "@ann", "ORD-55"]), unique=True),
    st.lists(st.sampled_from(["25", "26", "27", "b7", "252", "Hund", "犬", ".", "-", " "])).map("".join),
    st.integers(0, 99),
)
def test_each_span_appears_once_whatever_the_network_outputs(spans, translation, seed):
    def align(source, target):
        weights = np.random.default_rng(seed).dirichlet(np.full(len(source), 0.05), len(target))
        return Alignment(weights, np.arange(len(source)) + 1, np.arange(len(target)) + 1)

    masked_text, masked_spans = mask_spans("go " + " and ".join(spans))
    output = restore_spans(build_segment(masked_text, iter(masked_spans)), translation.strip(), align)
    assert [output.count(span) for span in spans] == [1] * len(spans)
