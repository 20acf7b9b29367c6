"""Whose voice is listened to, and which sounds are taken for words."""

import io

import anyio
import numpy as np
import pytest
import soundfile

from antiphon.engine.audio.levels import Leveller, OffsetRemover, decibels, levelled
from antiphon.engine.audio.vad import FRAME, frames_in
from antiphon.engine.session.hearing.attention import Attention
from antiphon.engine.session.hearing.front_end import ScoredFrame
from antiphon.engine.session.hearing.phantoms import is_speech
from tests.doubles.caller import DUPLEX, TRANSCRIBED, calling
from tests.doubles.stages import Script, tones
from tests.doubles.virtual_time import on_virtual_time

CALLER, SIMILAR, OTHER = 1, 6, 12
"""Each voice is a noise, smoothed over this many samples."""


def voice(kind, level, seconds):
    noise = np.random.default_rng(kind).normal(size=frames_in(seconds) * FRAME)
    audio = np.convolve(noise, np.hanning(kind + 2), "same")
    return (audio / audio.std() * 10 ** (level / 20)).astype("f").reshape(-1, FRAME)


class Room:
    """A call in which the caller has had one turn, at -20 dB."""

    def __init__(self, pause_s=1):
        self.attention = Attention()
        self.hear(CALLER, -20, 2)
        self.attention.words_heard()
        if pause_s:
            self.wait(pause_s)

    def hear(self, kind, level, seconds, over_reply=False):
        """The share of this speech that ends up as the caller's."""
        frames, kept = voice(kind, level, seconds), []
        for audio, measured in zip(frames, decibels(frames), strict=True):
            attended = self.attention.hear(
                ScoredFrame(audio, 0.9, level=measured), True, over_reply
            )
            for back in range(1, min(attended.disowned, len(kept)) + 1):
                kept[-back] = False
            kept.append(not attended.is_room)
        return np.mean(kept)

    def wait(self, seconds, was_turn=True):
        self.attention.hear_nothing(seconds)
        self.attention.utterance_ended(was_turn)


@pytest.mark.parametrize(
    ("kind", "level", "over_reply", "heard"),
    [
        (OTHER, -35, False, False),
        (OTHER, -35, True, False),
        (CALLER, -35, False, True),
        (CALLER, -35, True, True),
        (CALLER, -45, True, False),
        (OTHER, -27, False, True),
    ],
)
def test_only_a_voice_that_is_both_faint_and_unlike_is_the_rooms(kind, level, over_reply, heard):
    assert Room().hear(kind, level, 2, over_reply) == heard


@pytest.mark.parametrize("over_reply", [False, True])
@pytest.mark.parametrize(("pause_s", "heard"), [(1, False), (3, True)])
def test_just_after_a_turn_a_faint_voice_must_be_very_like_the_callers(pause_s, heard, over_reply):
    assert Room(pause_s).hear(SIMILAR, -37, 2, over_reply) == heard


def test_a_caller_whose_turn_was_soft_may_go_on_as_softly():
    room = Room(pause_s=3)
    assert room.hear(CALLER, -37, 1.5) == 1
    room.wait(0.5)
    assert room.hear(OTHER, -37, 1.5, over_reply=True) == 1


def test_a_voice_that_goes_on_after_the_callers_last_word_keeps_only_its_fading_end():
    assert Room(pause_s=0).hear(OTHER, -35, 4) * 4 <= 0.2


def test_the_caller_is_heard_over_a_talking_room_and_the_room_stays_unheard():
    room = Room()
    room.hear(OTHER, -35, 2, over_reply=True)
    assert room.hear(CALLER, -21, 1, over_reply=True) > 0.95
    room.wait(3, was_turn=False)
    assert room.hear(OTHER, -35, 2) == 0


def test_someone_faint_who_waits_for_an_answer_and_asks_again_becomes_the_caller():
    room = Room()
    assert room.hear(OTHER, -35, 2) == 0
    room.wait(3, was_turn=False)
    assert room.hear(OTHER, -35, 4) == 1
    room.wait(1)
    assert room.hear(OTHER, -35, 2, over_reply=True) == 1


def test_a_loud_noise_without_words_does_not_raise_the_bar():
    room = Room()
    room.hear(CALLER, -5, 3)
    room.attention.utterance_ended(was_turn=False)
    assert room.hear(OTHER, -22, 2) == 1


WORD, WAVERING = [0.6, *[0.99] * 10, 0.5], [0.5, 0.7, 0.9, 0.6, 0.85, *[0.5] * 7]


@pytest.mark.parametrize(
    ("confidence", "probabilities", "speech"),
    [
        (0.25, WORD, True),
        (0.6, WAVERING, False),
        (0.85, WAVERING, False),
        (0.85, WORD[:6] + WAVERING[:6], True),
        (0.25, WORD[:6] + WAVERING[:6], False),
        (0.6, [0.9, 0.9], False),
        (1.0, [0.6] * 12, False),
        (0.2, WAVERING * 13, True),
        (0.0, WORD * 5, False),
    ],
)
def test_doubtful_words_need_a_clear_voice(confidence, probabilities, speech):
    assert is_speech(confidence, [0.0] * 12 + probabilities) == speech


@pytest.mark.parametrize(
    ("threshold", "probability", "speech"),
    [(0.5, 0.4, False), (0.2, 0.4, True), (0.0, 0.0, True), (0.9, 0.95, True)],
)
def test_a_lower_threshold_asks_for_a_less_clear_voice(threshold, probability, speech):
    assert is_speech(0.9, [probability] * 12, threshold) == speech


def test_quiet_speech_is_raised_and_loud_speech_and_hiss_are_left_alone():
    quiet, loud, hiss = (voice(CALLER, level, 1) for level in (-50, -15, -80))
    assert decibels(levelled(quiet.ravel())) == pytest.approx(-20, abs=1)
    assert (levelled(loud.ravel()) == loud.ravel()).all()
    stream = Leveller()
    raised = [stream.push(each, decibels(each)).ravel() for each in (hiss, quiet, loud)]
    assert decibels(np.array(raised)) == pytest.approx([-55, -25, -15], abs=2.5)


def test_an_offset_goes_from_the_first_chunk_on():
    remover, sound = OffsetRemover(), voice(CALLER, -40, 1)
    for chunk in sound:
        assert np.abs(remover.push(chunk + 0.01) - chunk).max() < 0.001


@pytest.mark.parametrize(("reduction", "level"), [(None, -40), ("far_field", -51)])
@on_virtual_time
async def test_noise_reduction_takes_a_steady_noise_from_what_is_transcribed(reduction, level):
    script, hiss = Script(), np.random.default_rng(0)
    wanted = {"input": {"noise_reduction": reduction and {"type": reduction}}}
    async with calling(script, DUPLEX, audio=wanted) as caller:
        caller.room = lambda _, size: hiss.normal(0, 0.01, size)
        await anyio.sleep(3)
        await caller.say("hello")
        await caller.until(TRANSCRIBED)
    assert decibels(script.asr.heard[0][:4000]) == pytest.approx(level, abs=3)


@on_virtual_time
async def test_a_wav_file_in_another_format_is_refused_by_name():
    def wav(audio, rate):
        soundfile.write(file := io.BytesIO(), audio, rate, "PCM_16", format="WAV")
        return file.getvalue()

    async with calling(microphone=False, turn_detection=None) as caller:
        await caller.append(wav(np.zeros((44_100, 2)), 44_100))
        assert "WAV file (44100 Hz, 2 channel" in (await caller.until("error"))["error"]["message"]
        await caller.append(wav(tones("hello", 24_000), 24_000))
        heard = await caller.request("input_audio_buffer.commit", TRANSCRIBED)
        assert heard["transcript"] == "hello"


@pytest.mark.parametrize("follows", [False, True])
def test_on_a_telephone_a_new_voice_in_a_silence_becomes_the_caller(follows):
    room = Room(pause_s=3)
    room.attention.follows_new_voices = follows
    assert room.hear(OTHER, -35, 2) == follows
    room.wait(1, was_turn=follows)
    assert room.hear(OTHER, -40, 2, over_reply=True) == follows


def test_on_a_telephone_a_voice_that_talks_on_behind_the_caller_is_still_the_rooms():
    room = Room(pause_s=0)
    room.attention.follows_new_voices = True
    room.hear(OTHER, -35, 2)
    assert room.hear(OTHER, -35, 2) == 0
