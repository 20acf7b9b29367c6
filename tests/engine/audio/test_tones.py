import numpy as np
import pytest

from antiphon.engine.audio.tones import BeepFinder, keypad_tones


def tone(hertz, seconds, *overtones):
    time = np.arange(round(seconds * 8000)) / 8000
    parts = enumerate((1, *overtones), 1)
    return sum(0.2 * size * np.sin(2 * np.pi * hertz * number * time) for number, size in parts)


def beeps_in(*parts):
    audio = np.pad(np.concatenate(parts), 4010)
    audio = (audio + np.random.default_rng(0).normal(0, 0.004, len(audio))).astype("f")
    finder = BeepFinder()
    found = [finder.push(audio[at : at + 160], 8000) for at in range(0, len(audio), 160)]
    return [hertz for hertz in found if hertz]


@pytest.mark.parametrize(("hertz", "seconds"), [(440, 0.5), (850, 0.2), (1000, 2), (1412, 0.4)])
def test_a_beep_is_found_once(hertz, seconds):
    assert beeps_in(tone(hertz, seconds)) == [pytest.approx(hertz, abs=25)]


@pytest.mark.parametrize(
    "sound",
    [
        [tone(1000, 0.05)],
        [tone(1000, 4)],
        [tone(450, 0.5, 0.5, 0.3)],
        [tone(660, 0.3), tone(880, 0.3), tone(990, 0.3)],
        [keypad_tones("15", 8000)],
    ],
    ids=["click", "dial tone", "vowel", "tune", "keys"],
)
def test_other_sounds_are_no_beep(sound):
    assert not beeps_in(*sound)
