import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.asr.qwen3.header import Qwen3Header


def clean(raw, cuts):
    cleaner = Qwen3Header()
    edges = itertools.pairwise([0, *sorted(cuts), None])
    text = "".join(cleaner.push(raw[start:end]) for start, end in edges) + cleaner.flush()
    return text, cleaner.language


any_cuts = st.lists(st.integers(0, 90), max_size=30)


@settings(derandomize=True, deadline=None)
@given(
    st.text(" \n\t", max_size=3),
    st.sampled_from(["English", "Cantonese", "None"]),
    st.text() | st.just("language French<asr_text>again"),
    any_cuts,
)
def test_the_header_goes_however_it_is_split(space, language, text, cuts):
    expected = (text, None if language == "None" else language)
    assert clean(f"{space}language {language}<asr_text>{text}", cuts) == expected


@pytest.mark.parametrize(
    "raw",
    [
        "language",
        " language is a gift",
        "language English<asr_te",
        "language\nEnglish<asr_text>late",
        "language " + "x" * 45 + "<asr_text>late",
        "Hello language English<asr_text>there",
    ],
)
@settings(derandomize=True, deadline=None, max_examples=30)
@given(cuts=any_cuts)
def test_nothing_else_is_swallowed(raw, cuts):
    assert clean(raw, cuts) == (raw, None)


@pytest.mark.parametrize("raw", ["Hi", " lane", "language is\n", "language " + "x" * 41])
def test_text_is_let_go_as_soon_as_it_cannot_be_a_header(raw):
    assert Qwen3Header().push(raw) == raw
