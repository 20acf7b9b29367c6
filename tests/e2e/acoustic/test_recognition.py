import math
import re

import anyio
import numpy as np
import pytest

from antiphon.engine.audio import vad
from antiphon.engine.audio.pcm import PcmDecoder, encode
from antiphon.engine.audio.resample import resample
from tests.doubles.caller import DONE, TRANSCRIBED
from tests.doubles.virtual_time import on_virtual_time
from tests.e2e.acoustic.rig import RATE, at_level, real_call, recorded, spoken

pytestmark = [pytest.mark.slow, pytest.mark.long]

MINUTE = np.arange(60 * RATE) / RATE


def zeros():
    return np.zeros_like(MINUTE)


def fan():
    rumble = np.convolve(np.random.default_rng(2).normal(size=len(MINUTE)), np.ones(24), "same")
    return at_level(rumble + 2 * np.sin(2 * np.pi * 120 * MINUTE), -35)


def typing():
    random, keys = np.random.default_rng(3), np.zeros(len(MINUTE))
    keys[random.choice(len(keys), 400)] = random.uniform(0.3, 1, 400)
    return at_level(np.convolve(keys, random.normal(size=400) * 0.985 ** np.arange(400)), -35)


def music():
    notes = 220 * 2 ** (np.random.default_rng(4).choice([0, 2, 4, 7, 9, 12], 150) / 12)
    phase = 2 * np.pi * np.repeat(notes, len(MINUTE) // 150) * MINUTE
    plucked = sum(np.sin(n * phase) / n for n in (1, 1.5, 2, 3)) * 0.02 ** (MINUTE % 0.4)
    return at_level(plucked, -30)


def words(caller):
    return re.findall(r"[a-z]+|\d", " ".join(caller.transcripts()).lower())


@pytest.mark.parametrize("noise", [zeros, fan, typing, music])
@on_virtual_time
async def test_noise_becomes_no_words_and_a_real_thank_you_is_kept(noise):
    async with real_call() as caller:
        await caller.say(noise())
        await anyio.sleep(2)
        assert not words(caller) and not caller.seen("response.created")
        await caller.say(spoken("Thank you."))
        await caller.until(DONE)
        assert words(caller) == ["thank", "you"]


@pytest.mark.parametrize(
    ("sentence", "first"),
    [("Six people are coming.", "6 six"), ("Have you seen my keys?", "have")],
)
@on_virtual_time
async def test_a_soft_first_word_at_the_very_first_sample_is_heard(sentence, first):
    async with real_call(microphone=False) as caller:
        await caller.append(np.concatenate([spoken(sentence), np.zeros(3 * RATE)]))
        await caller.until(TRANSCRIBED)
        assert words(caller)[0] in first.split()


@pytest.mark.parametrize("late_s", [0, 0.008, 0.016, 0.024])
@on_virtual_time
async def test_a_last_consonant_is_heard_by_telephone_wherever_the_frames_fall(late_s):
    question = np.concatenate([chunk.audio for chunk in recorded("What is the capital of France?")])
    line = PcmDecoder("ulaw").decode(encode(resample(question, RATE, 8000), "ulaw"))
    async with real_call(microphone=False) as caller:
        caller.room = lambda *_: 0.0
        caller.start_microphone(chunk_s=0.02)
        await caller.say(np.pad(resample(line, 8000, RATE), (round((0.5 + late_s) * RATE), 0)))
        await caller.until(TRANSCRIBED)
        assert words(caller)[-1] == "france"


@on_virtual_time
async def test_real_repeats_survive():
    async with real_call() as caller:
        await caller.say(spoken("The code is six, six, six."))
        await caller.until(DONE)
        assert sum(word in ("6", "six") for word in words(caller)) == 3


@on_virtual_time
async def test_quiet_counting_over_music_does_not_loop():
    counting = spoken("One, two, three, four, five, six, seven, eight, nine.", -40)
    async with real_call() as caller:
        await caller.say(counting + at_level(music()[: len(counting)], -50))
        await anyio.sleep(4)
        assert 7 <= len(words(caller)) <= 11


@on_virtual_time
async def test_a_long_speech_is_heard_whole_and_once():
    markers = ["elephant", "umbrella", "hospital", "computer", "banana", "telephone"]
    filler = "and then we walked along the river for a while, talking about the {} that we had seen"
    parts = [spoken(filler.format(marker)) for marker in markers + ["weather"] * 8 + ["mountain"]]
    speech = np.concatenate(parts)
    assert len(speech) > 60 * RATE
    async with real_call(microphone=False, turn_detection=None) as caller:
        await caller.append(speech)
        await caller.request("input_audio_buffer.commit", TRANSCRIBED)
        assert [words(caller).count(word) for word in [*markers, "mountain"]] == [1] * 7


@on_virtual_time
async def test_a_quiet_yes_is_still_heard_after_half_an_hour_of_room_noise():
    noise = at_level(fan(), -55)
    async with real_call(microphone=False) as caller:
        for _ in range(30):
            await caller.append(noise)
            await anyio.sleep(1)
        yes = spoken("Yes.", -36)
        await caller.append(noise[: 3 * RATE] + np.pad(yes, (0, 3 * RATE - len(yes))))
        await caller.until(TRANSCRIBED)
        assert words(caller) == ["yes"]


def test_the_vad_hears_a_very_quiet_yes_after_long_music_only_because_it_resets(monkeypatch):
    room = at_level(fan(), -65)[: 6 * RATE]
    yes = spoken("Yes.", -57)
    answer = room[: 2 * RATE] + np.pad(yes, (0, 2 * RATE - len(yes)))

    def voiced_frames(*before):
        stream = vad.SileroVad().open()
        for audio in (*before, room, answer):
            samples = resample(audio.astype("f"), RATE, 16_000)
            scores = stream.score(
                samples[: -(len(samples) % vad.FRAME) or None].reshape(-1, vad.FRAME)
            )
        return sum(score >= 0.5 for score in scores)

    fresh, long_music = voiced_frames(), [music()] * 3
    assert voiced_frames(*long_music) >= 0.7 * fresh > 0
    monkeypatch.setattr(vad._SileroStream, "RESET_AFTER_FRAMES", math.inf)
    monkeypatch.setattr(vad._SileroStream, "RESET_IN_A_PAUSE", math.inf)
    assert voiced_frames(*long_music) < 0.7 * fresh


def test_the_vad_starts_afresh_in_a_pause_after_speech_but_not_in_a_mere_quiet():
    def resets(audio):
        stream, samples = vad.SileroVad().open(), resample(audio.astype("f"), RATE, 16_000)
        frames = samples[: len(samples) // vad.FRAME * vad.FRAME].reshape(-1, 1, vad.FRAME)
        return sum(bool(stream.score(frame)) and not stream.state.any() for frame in frames)

    group = np.concatenate([spoken("four zero nine"), np.zeros(round(0.8 * RATE))])
    assert resets(np.tile(group, 3)) == 3
    assert resets(np.zeros(3 * RATE)) == 0
