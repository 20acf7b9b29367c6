"""Clause splitting and normalisation."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.tts.text.clauses import Boundary, ClauseSplitter
from antiphon.engine.tts.text.normalize import spoken_words


def split(pieces, hurry=False):
    splitter = ClauseSplitter(hurry)
    return [clause for piece in pieces for clause in splitter.push(piece)] + list(splitter.flush())


def texts(clauses):
    return ["".join(clause.words).strip() for clause in clauses]


def spoken(text, language="en_US"):
    words = [word for clause in split(text) for word in spoken_words(clause.words, language)]
    return " ".join(filter(None, words))


def test_sentences_end_where_a_reader_ends_them():
    text = "Dr. Lee paid 3.5 dollars at 9 a.m. It was 1980. (Done.) Bye"
    expected = ["Dr. Lee paid 3.5 dollars at 9 a.m.", "It was 1980.", "(Done.)", "Bye"]
    assert texts(split(text)) == texts(split([text])) == expected


@pytest.mark.parametrize(
    "text",
    [
        "We open at 9 a.m. on weekdays.",
        "J. K. Rowling wrote it.",
        "It costs 1,500 at example.com today.",
        "See https://example.com/a?b=1,2 for more.",
        "1. Boil the water.",
        "Take the No. 5 bus.",
    ],
)
def test_these_marks_end_nothing(text):
    assert texts(split(text)) == [text]


def test_a_line_break_ends_a_clause():
    assert texts(split("Bring\n- eggs\n- milk")) == ["Bring", "- eggs", "- milk"]


@pytest.mark.parametrize(
    ("written", "first"),
    [
        ("Sure,", "Sure,"),
        ("Hello there!", "Hello there!"),
        ("No. I", "No."),
        ("It is ready. ", "It is ready."),
        ("The weather will be fine in ", "The weather will be fine"),
        ("I think that it is the best way to ", "I think that it is the best way"),
        ("你好，", "你好，"),
    ],
)
def test_the_first_clause_waits_for_no_more_text_than_it_needs(written, first):
    assert texts(ClauseSplitter(hurry=True).push(written)) == [first]


@pytest.mark.parametrize("hurry", [True, False])
def test_a_long_run_breaks_by_length(hurry):
    clauses = split("word " * 80, hurry)
    assert max(len(clause.words) for clause in clauses) <= 32
    assert {clause.ending for clause in clauses[:-1]} == {Boundary.CUT}


fragments = st.text(max_size=4) | st.sampled_from(
    [*" \n.,:-/$%*#[]()", " ", " ", "1", "00", "1920", "9" * 70, "a.m.", "Dr.", "th", "km", "🙂"]
)
fragments |= st.sampled_from(["million", "March", "http://", "\ud800", "\0", "٣", "²"])


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(fragments, max_size=40), st.booleans())
def test_any_text_survives_whole_with_one_reading_for_each_word(pieces, hurry):
    clauses = split(pieces, hurry)
    assert "".join(word for clause in clauses for word in clause.words) == "".join(pieces)
    for clause in clauses:
        script = spoken_words(clause.words, "en")
        assert len(script) == len(clause.words)
        assert not re.search(rb"[*\[\]\0]", "".join(script).encode())


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (
            "**Total:** $49.95 at 8:00, in 1920",
            "Total: forty nine dollars and ninety five cents at eight o'clock, in nineteen twenty",
        ),
        ("$1 or £0.50 or €2.5m", "one dollar or fifty pence or two point five million euros"),
        ("about $3 billion.", "about three billion dollars."),
        ("$5-$10", "five dollars to ten dollars"),
        ("at 9:05pm or 7:00 AM", "at nine oh five pee em or seven eigh em"),
        ("at 9 a.m. sharp", "at nine eigh em sharp"),
        ("March 3, 2021", "March third, twenty twenty one"),
        ("2024-02-29", "february twenty ninth, twenty twenty four"),
        ("1500 apples", "one thousand five hundred apples"),
        ("the 1990s, the 21st", "the nineteen nineties, the twenty first"),
        ("1,200.5 km and 1kg", "one thousand two hundred point five kilometers and one kilogram"),
        ("-5°C, 20%", "minus five degrees Celsius, twenty percent"),
        ("3/4 of 5-10", "three quarters of five to ten"),
        ("(212) 555-0142", "two one two, five five five, zero one four two"),
        ("1/2/2024, COVID-19", "one two twenty twenty four, COVID nineteen"),
        ("6 * 7 = 42", "six times seven equals forty two"),
        ("v1.2.3", "v one point two point three"),
        ("Dr. Lee, e.g. R&D", "doctor Lee, for example R and D"),
        ("St. Paul on Main St. today", "saint Paul on Main street today"),
        ("## Plan\n1. *Eat*\n- `sleep_well`", "Plan one. Eat sleep well"),
        ("Read [the guide](https://a.example/x_1).", "Read the guide."),
        ("Go to https://www.example.com/a?b=1.", "Go to a page on example dot com."),
        ("Mail jo@example.org", "Mail jo at example dot org"),
        ("Great 👍🏽 job🎉!", "Great job!"),
        ("Well — is 5 € fine 🙂?", "Well, is five euros fine?"),
        ("cafe\u0301 \x1b[1;31mat\x1b[0m 39 ℃", "café at thirty nine degrees Celsius"),
        ("... as I said", "as I said"),
        ("It ended.Then came more", "It ended.Then came more"),
    ],
)
def test_text_is_read_as_a_person_would(written, said):
    assert spoken(written) == said


def test_other_languages_keep_their_numbers_and_lose_their_markup():
    assert spoken("**Prezzo:** 49,95 € 🙂", "it_IT") == "Prezzo: 49,95 €"
