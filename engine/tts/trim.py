"""Takes the silence off both ends of a clause, so that the speaker decides how long pauses are."""

import numpy as np

from antiphon.engine.audio.pcm import Samples, silence

AUDIBLE = 0.005
"""About -46 dBFS."""
# Breathy consonants begin and die away below that level.
ONSET_S = 0.02
DECAY_S = 0.04


class SilenceTrimmer:
    """One clause. The result does not depend on how its audio is cut."""

    def __init__(self, rate: int) -> None:
        self._onset = round(ONSET_S * rate)
        self._decay = round(DECAY_S * rate)
        self._held = silence()
        self._started = False
        self._decay_left = 0
        self.dropped = 0
        """How many samples were taken off the front."""

    def push(self, samples: Samples) -> Samples:
        """What is sure to be kept. Quiet at the end waits for more sound, and is lost without."""
        samples = np.concatenate([self._held, samples])
        loud = np.flatnonzero(np.abs(samples) > AUDIBLE)
        start = 0
        if not self._started:
            start = max(0, (int(loud[0]) if loud.size else len(samples)) - self._onset)
            self.dropped += start
            self._started = bool(loud.size)
        wanted = int(loud[-1]) + 1 + self._decay if loud.size else start + self._decay_left
        end = min(wanted, len(samples))
        self._held = samples[end:]
        self._decay_left = wanted - end
        return samples[start:end]
