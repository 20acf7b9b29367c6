"""Decides whether a call has an echo, and how late it comes.

Most lines have none, and cancelling costs CPU and dents the caller's voice. So nothing is cancelled
until a sound has been matched with what was played. That takes up to 0.4 s of the sound. At the
start of the first reply, when an echo would first show, a new sound is held back until it is known.
"""

import numpy as np

from antiphon.engine.audio.echo_match import best_match
from antiphon.engine.audio.pcm import INPUT_RATE, Samples

BLOCK = INPUT_RATE // 100

# In samples.
LONGEST_DELAY = 150 * BLOCK
EARLIER, LATER = 15 * BLOCK, 35 * BLOCK
"""How far an echo reaches around its strongest path, which in a room may be a reflection."""
WINDOW = 40 * BLOCK
"""How much of a sound is matched."""
HEARD = 100 * BLOCK
"""How much of the microphone's past is needed, to tell a sound from the line's noise."""
_SHOWS_WITHIN = 130 * BLOCK
_FIRST_GLANCE = 14 * BLOCK
_LOOK_EVERY = 20 * BLOCK
_CHECK_EVERY = 50 * BLOCK
_GONE_AFTER = 500 * BLOCK
_SYLLABLE_BLOCKS = 3

# Ratios of power.
_AUDIBLE = 1e-4
_FAINTEST_ECHO = 10 ** (-42 / 10)
AS_LOUD_AS_A_CALLER = 10 ** (-8 / 10)
"""A sound over this share of what was played needs proof that it is an echo."""
_ABOVE_NOISE = 5
_WELL_ABOVE_NOISE = 100

# Bars for a `Match`. A sound that was held back gets one look, and so the benefit of the doubt.
_SURE_PEAK = 6.5
_LIKELY_PEAK = 5.3
_LIKELY_SPREAD = 2.1
_SURE_SPREAD = 2.8
_UNLIKELY_SPREAD = 1.45


class EchoFinder:
    """Follows one call. It is shown the audio only while something played could still come back."""

    def __init__(self) -> None:
        self.delay: int | None = None
        """That of the echo's strongest path, in samples. None while no echo is known."""
        self.held = 0
        """How many of the latest samples must wait, because they may prove to be an echo."""
        self._listened = 0
        """The samples heard since something audible was first played."""
        self._since_look = 0
        self._unmatched = 0

    @property
    def suspects_echo(self) -> bool:
        return self.delay is not None or self._listened < _SHOWS_WITHIN + WINDOW

    def update(self, heard: Samples, played: Samples, new: int) -> None:
        """Both end now, and their last `new` samples have not been shown before."""
        self._since_look += new
        if self.delay is not None:
            self._check(self.delay, heard, played)
        elif self.held or self._listened < _SHOWS_WITHIN:
            self._watch_first_reply(heard, played, new)
        else:
            self._listened += new
            self._look(heard, played)

    def _watch_first_reply(self, heard: Samples, played: Samples, new: int) -> None:
        audible = np.flatnonzero(_powers(played) > _AUDIBLE)
        if self.held:
            self._listened += new
            self.held += new
        elif len(audible):
            new = min(new, len(played) - int(audible[0]) * BLOCK)
            self._listened += new
            self.held = _new_sound(_sounding(heard, played), new // BLOCK) * BLOCK
        if not self.held:
            self._look(heard, played)
        elif self.held >= WINDOW:
            match = best_match(heard[-WINDOW:], played)
            # An echo that came much sooner than this sound would have been heard before it.
            fits = match.delay > self._listened - self.held - EARLIER
            likely = match.peak > _LIKELY_PEAK or match.spread > _LIKELY_SPREAD
            # Up to one caller in twenty is that likely by chance. A loud echo shows more clearly.
            if _is_loud(heard, played):
                likely = match.spread > _SURE_SPREAD
            self.held = self._since_look = 0
            if match.peak > _SURE_PEAK or (fits and likely):
                self._found(match.delay, heard, played)
        elif self.held >= _FIRST_GLANCE and _is_unlike(heard, played, self.held):
            self.held = 0

    def _look(self, heard: Samples, played: Samples) -> None:
        if self._since_look < _LOOK_EVERY:
            return
        self._since_look = 0
        if _sounding(heard, played)[-_LOOK_EVERY // BLOCK :].any():
            match = best_match(heard[-WINDOW:], played)
            if match.peak > _SURE_PEAK:
                self._found(match.delay, heard, played)

    def _check(self, delay: int, heard: Samples, played: Samples) -> None:
        """An echo moves when the network's delay does, and goes when a headset is plugged in."""
        if self._since_look < _CHECK_EVERY:
            return
        if _powers(played[: len(played) - delay][-WINDOW:]).mean() > _AUDIBLE:
            self._unmatched += self._since_look
        self._since_look = 0
        match = best_match(heard[-WINDOW:], played)
        if abs(match.delay - delay) < EARLIER:
            if match.peak > _LIKELY_PEAK:
                self._unmatched = 0
        elif match.peak > _SURE_PEAK and self._unmatched > 2 * _CHECK_EVERY:
            self._found(match.delay, heard, played)
        if self._unmatched > _GONE_AFTER:
            self.delay = None

    def _found(self, delay: int, heard: Samples, played: Samples) -> None:
        self.delay = delay
        # A loud sound may yet be the caller, whose words the cancellers would remove. So that echo
        # is given up at once unless the next check bears it out.
        self._unmatched = _GONE_AFTER if _is_loud(heard, played) else 0


def _powers(audio: Samples) -> Samples:
    blocks = audio.reshape(-1, BLOCK)
    return np.asarray(np.vecdot(blocks, blocks) / BLOCK, np.float32)


def _is_loud(heard: Samples, played: Samples) -> bool:
    return bool(_powers(heard[-WINDOW:]).max() > _powers(played).max() * AS_LOUD_AS_A_CALLER)


def _sounding(heard: Samples, played: Samples) -> np.ndarray:
    """For each block, whether it stands out from the line's noise enough to matter as an echo."""
    powers = _powers(heard)
    noise = np.convolve(powers, np.ones(_SYLLABLE_BLOCKS), "valid").min() / _SYLLABLE_BLOCKS
    return np.asarray(powers > max(noise * _ABOVE_NOISE, _powers(played).max() * _FAINTEST_ECHO))


def _is_unlike(heard: Samples, played: Samples, length: int) -> bool:
    """Whether the start of a sound already shows it to be no echo. A faint one shows nothing."""
    sound = heard[-length:]
    if np.median(_powers(sound)) < _powers(heard).min() * _WELL_ABOVE_NOISE:
        return False
    return best_match(sound, played[WINDOW - length :]).spread < _UNLIKELY_SPREAD


def _new_sound(sounding: np.ndarray, new_blocks: int) -> int:
    """How many blocks ago a sound began among the new ones. One that only goes on gives 0."""
    first = max(0, len(sounding) - new_blocks)
    onsets = np.flatnonzero(sounding[first:])
    if not len(onsets):
        return 0
    onset = first + int(onsets[0])
    return 0 if sounding[max(0, onset - 10) : onset].sum() > 5 else len(sounding) - onset
