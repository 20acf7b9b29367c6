"""Word times, and the cues that are cut with them."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.asr.recording import Passage
from antiphon.engine.asr.subtitles import to_srt, to_vtt
from antiphon.engine.asr.whisper.alignment import timed_words, token_starts
from antiphon.engine.asr.word_times import TimedWord, spread_over_sound, without_pauses
from antiphon.engine.audio.vad import FRAME_S


def cues(text, end_s=12.0, words=()):
    blocks = to_srt([Passage(text, 0.0, end_s, "en", 1.0, words)]).strip().split("\n\n")
    return [block.split("\n")[1:] for block in blocks if block]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.sampled_from([" a", " word", " then,", " end.", "x" * 50, "你好", "。", "\n\n"]))
)
def test_every_cue_fits_two_lines_and_no_text_is_lost(pieces):
    text = "".join(pieces)
    found = cues(text)
    assert all(1 <= len(lines) <= 2 and max(map(len, lines)) <= 42 for _, *lines in found)
    assert "".join("".join(line.split()) for cue in found for line in cue[1:]) == "".join(
        text.split()
    )
    stamps = [stamp for cue in found for stamp in cue[0].split(" --> ")]
    assert stamps == sorted(stamps)


def test_a_full_cue_ends_with_its_sentence_and_has_even_lines():
    text = "We met at the old station early on Monday morning. Nobody there had heard of the plan."
    assert [cue[1:] for cue in cues(text, 5)] == [
        ["We met at the old station", "early on Monday morning."],
        ["Nobody there had heard of the plan."],
    ]


def test_cues_follow_the_words_times_and_a_short_one_lingers():
    words = (TimedWord("Yes.", 0.5, 0.8), TimedWord(" Go", 4, 4.5), TimedWord(" on.", 4.5, 5.5))
    assert cues("Yes. Go on.", 6, words) == [
        ["00:00:00,500 --> 00:00:01,500", "Yes."],
        ["00:00:04,000 --> 00:00:05,500", "Go on."],
    ]


def test_slow_speech_is_cut_after_seven_seconds():
    words = tuple(TimedWord(" la", at, at + 2) for at in range(0, 12, 2))
    vtt = to_vtt([Passage(" la" * 6, 0, 12, "en", 1, words)])
    assert len(re.findall("-->", vtt)) == 2


def test_an_estimate_puts_no_word_in_a_pause():
    audible = np.repeat([False, True, False, True, False], [5, 10, 20, 10, 5])
    words = without_pauses(spread_over_sound(" one two", audible), audible)
    edges = [edge / FRAME_S for word in words for edge in (word.start_s, word.end_s)]
    assert edges == pytest.approx([5, 15, 35, 45])


def test_alignment_follows_the_attention_and_never_goes_back():
    attention = np.eye(4, dtype="f").repeat([10, 30, 20, 15], axis=1)[None]
    attention[0, 2, :4] = 1
    starts = token_starts(attention)
    assert starts == pytest.approx([0, 0.2, 0.8, 1.2])
    # The comma's token lies on the pause, which belongs to neither word.
    assert timed_words("Hi, you", [2, 3, 7], starts) == [
        TimedWord("Hi,", 0, starts[1]),
        TimedWord(" you", starts[2], starts[3]),
    ]
