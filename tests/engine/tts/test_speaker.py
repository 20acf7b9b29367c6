"""The speaker, around a scripted voice."""

import asyncio
import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.audio.resample import resample
from antiphon.engine.compute import at_once
from antiphon.engine.errors import InvalidInput
from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.trim import SilenceTrimmer
from tests.engine.tts.doubles import FRAME, FRAMES_PER_WORD, RATE, HummingVoice, tone


def speak(voice, text, reader_s=0.0, policy="adaptive"):
    async def read():
        chunks = []
        async for chunk in Speaker([voice], TtsSettings(chunk_policy=policy), voice.clock).speak(
            text
        ):
            chunks.append(chunk)
            voice.clock.time += reader_s
        return chunks

    return asyncio.run(read())


async def typed(text, voice=None):
    for character in text:
        if voice:
            voice.clock.time += 5
        yield character


@pytest.mark.parametrize("policy", ["first", "ramp", "adaptive"])
def test_uneven_chunks_resample_like_one_piece_down_to_the_tail(policy):
    chunks = speak(HummingVoice(), "one two three four five", policy=policy)
    whole = resample(tone(0, 5 * FRAMES_PER_WORD * FRAME), RATE, 24_000)
    np.testing.assert_allclose(np.concatenate([chunk.audio for chunk in chunks]), whole, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "scripts"),
    [
        ("", []),
        ("...", []),
        (" 🙂\n", []),
        ("... as I said", ["as I said."]),
        ("**Hi!** It is $2. ", ["Hi!", "It is two dollars."]),
        ("We walked all day long in the hills", ["We walked all day long,", "in the hills."]),
    ],
)
def test_the_voice_gets_spoken_words_and_the_transcript_keeps_the_original(text, scripts):
    voice = HummingVoice()
    chunks = speak(voice, typed(text))
    assert voice.scripts == scripts
    assert "".join(word.text for chunk in chunks for word in chunk.words) == text


@pytest.mark.parametrize(
    ("overdue_s", "scripts"),
    [
        (0, ["We walked all day long,", "in the hills and woods above the town."]),
        (1, ["We walked all day long,", "in the hills,", "and woods above,", "the town."]),
    ],
)
def test_clauses_after_the_first_are_cut_short_when_playback_runs_dry(overdue_s, scripts):
    voice, text = HummingVoice(), "We walked all day long in the hills and woods above the town."

    async def read():
        speaker = Speaker([voice], TtsSettings(), voice.clock)
        async for _ in speaker.speak(typed(text), due=lambda: voice.clock.now() - overdue_s):
            pass

    asyncio.run(read())
    assert voice.scripts == scripts


def test_words_come_in_order_and_no_later_than_their_sound():
    position_s, starts = 0.0, []
    for chunk in speak(HummingVoice(), typed("Yes, it is. 🙂 Come on in!")):
        assert all(word.end_s >= word.start_s >= position_s - 1e-9 for word in chunk.words)
        starts += [word.start_s for word in chunk.words]
        position_s += len(chunk.audio) / 24_000
    assert len(starts) == 7
    assert starts == sorted(starts)


def test_each_segment_starts_its_ramp_afresh():
    voice = HummingVoice()
    speak(voice, "One two three four. Five six seven eight.")
    half = len(voice.chunks) // 2
    assert voice.chunks[:half] == voice.chunks[half:]
    assert voice.chunks[:2] == [2, 4]


def test_waiting_for_the_reader_or_for_text_is_neither_frame_time_nor_underrun(caplog):
    caplog.set_level(logging.DEBUG, "antiphon.engine.tts")
    text, prompt, held = "One two three four five. Six seven eight.", HummingVoice(), HummingVoice()
    speak(prompt, typed(text))
    speak(held, typed(text, held), reader_s=7)
    assert held.chunks == prompt.chunks
    assert [message.endswith("underrun 0 ms") for message in caplog.messages] == [True] * 4


def test_a_slow_talker_logs_its_chunks_and_underrun_but_not_the_text(caplog):
    caplog.set_level(logging.DEBUG, "antiphon.engine.tts")
    speak(HummingVoice(frame_cost_s=0.1), "Secret", policy="first")
    assert caplog.messages == ["segment: chunks of [2, 8] frames, underrun 699 ms"]


def test_work_stops_with_the_reader():
    voice = HummingVoice()

    async def read_one():
        chunks = Speaker([voice], TtsSettings()).speak(typed("One two three, four five six."))
        await anext(chunks)
        await chunks.aclose()
        assert voice.open_segments == 0

    asyncio.run(read_one())
    assert (len(voice.scripts), len(voice.chunks)) == (1, 1)


@pytest.mark.parametrize(("frame_cost_s", "warned"), [(0.01, False), (0.1, True)])
def test_warm_up_warns_of_a_voice_slower_than_real_time(caplog, frame_cost_s, warned):
    voice = HummingVoice(frame_cost_s=frame_cost_s)
    asyncio.run(Speaker([voice], TtsSettings(), voice.clock).warm_up())
    assert ("will have gaps" in caplog.text) is warned


@pytest.mark.parametrize(
    ("options", "name", "notes"),
    [
        ({"voice": "marin", "instructions": ""}, "hum", []),
        ({"voice": "Summen"}, "summen", []),
        ({"voice": "alloy", "language": "de-AT"}, "summen", []),
        ({"language": "German"}, "summen", []),
        ({"voice": "hum", "language": "de"}, "hum", ["language"]),
        ({"voice": "../voice.onnx"}, "hum", ["voice"]),
        (
            {"instructions": "Whisper", "speed": 2, "seed": 0},
            "hum",
            ["instructions", "seed", "speed"],
        ),
    ],
)
def test_requests_choose_among_loaded_voices_and_fall_back_with_a_note(options, name, notes):
    speaker = Speaker([HummingVoice(), HummingVoice("summen", "de_DE")], TtsSettings())
    casting = speaker.cast(SpeechOptions(**options))
    assert casting.voice.name == name
    assert [note.split()[0] for note in casting.notes] == notes


def test_an_impossible_speed_is_refused():
    chunks = Speaker([HummingVoice()], TtsSettings()).speak("Hi", SpeechOptions(speed=0))
    with pytest.raises(InvalidInput, match="speed"):
        asyncio.run(anext(chunks))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 700), max_size=20))
def test_trimming_keeps_inner_pauses_and_the_margins_however_audio_is_cut(cuts):
    audio = np.repeat(np.float32([0.001, 0.5, 0.002, -0.5, 0.003]), [100, 50, 300, 50, 200])
    trimmer = SilenceTrimmer(rate=1000)
    kept = np.concatenate([trimmer.push(piece) for piece in np.split(audio, sorted(cuts))])
    np.testing.assert_array_equal(kept, audio[80:540])
    assert trimmer.dropped == 80


@pytest.mark.parametrize(
    ("guess", "speed", "scripts"),
    [
        ("Of course, it is", 1, ["Of course,", "that is so."]),
        ("Of cour", 1, ["Of course,", "that is so."]),
        ("Not at all, it", 1, ["Not at all,", "Of course,", "that is so."]),
        ("Of course, it is", 2, ["Of course,", "Of course,", "that is so."]),
    ],
)
def test_a_rehearsed_first_clause_is_used_only_if_it_is_the_same(guess, speed, scripts):
    voice, text = HummingVoice(), "Of course, that is so."

    async def read():
        speaker = Speaker([voice], TtsSettings(), voice.clock)
        await speaker.rehearse(guess, SpeechOptions(speed=speed), at_once)
        return [chunk async for chunk in speaker.speak(typed(text))]

    chunks, plain = asyncio.run(read()), speak(HummingVoice(), typed(text))
    assert voice.scripts == scripts
    assert [chunk.words for chunk in chunks if chunk.words] == [c.words for c in plain if c.words]
