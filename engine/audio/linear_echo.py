"""Subtracts the echo and does nothing else, for the recognizer's sake.

AEC3 follows its own subtraction with a suppressor, which leaves no echo for the voice detector to
trip on but mangles a word that is spoken over the echo. This filter, a partitioned frequency-domain
Kalman filter, leaves more echo behind and the caller's word whole.
"""

import numpy as np

from antiphon.engine.audio.pcm import Samples, silence

_PERSISTENCE = 0.9995
_NOISE_SMOOTHING = 0.8
_RISE, _DECAY = 0.75, 0.88
"""The expected power of each partition before and after the strongest, against its neighbour."""
_CUT_EVERY = 5


class LinearEchoFilter:
    """Owns the estimate of one call's echo path."""

    def __init__(self, block: int, partitions: int, strongest: int) -> None:
        """`strongest` is the partition in which the echo is known to be loudest."""
        shape = (partitions, block + 1)
        self._block = block
        self._blocks_seen = 0
        self._path = np.zeros(shape, np.complex64)
        # An echo dies away from its strongest path. A filter that expects so learns much sooner.
        after = np.arange(partitions) - strongest
        expected = 0.04 * np.where(after < 0, _RISE**-after, _DECAY**after) + 0.0005
        self._uncertainty = np.repeat(expected[:, None], block + 1, axis=1).astype(np.float32)
        self._played = np.zeros(shape, np.complex64)
        self._last_played = silence(block)
        self._noise = silence(block + 1)

    def subtract(self, heard: Samples, played: Samples) -> Samples:
        """Both are a whole number of blocks."""
        pairs = zip(heard.reshape(-1, self._block), played.reshape(-1, self._block), strict=True)
        return np.concatenate([self._subtract_block(*pair) for pair in pairs])

    def _subtract_block(self, heard: Samples, played: Samples) -> Samples:
        block = self._block
        self._played[1:] = self._played[:-1]
        self._played[0] = np.fft.rfft(np.concatenate([self._last_played, played]))
        self._last_played = played
        rest = heard - np.fft.irfft((self._path * self._played).sum(axis=0))[block:]

        # The louder the rest, the likelier that it is the caller, and the less the path moves.
        error = np.fft.rfft(np.concatenate([silence(block), rest]))
        self._noise += (1 - _NOISE_SMOOTHING) * (np.abs(error) ** 2 - self._noise)
        expected = self._uncertainty * np.abs(self._played) ** 2
        total = expected.sum(axis=0) + 2 * self._noise + 1e-6
        self._path += self._uncertainty * self._played.conj() * (error / total)
        # Cutting each partition back to its own taps is the costly step, so they take turns at it.
        self._blocks_seen += 1
        due = slice(self._blocks_seen % _CUT_EVERY, None, _CUT_EVERY)
        self._path[due] = np.fft.rfft(np.fft.irfft(self._path[due])[:, :block], 2 * block)
        self._uncertainty *= _PERSISTENCE * (1 - 0.5 * expected / total)
        self._uncertainty += (1 - _PERSISTENCE) * (np.abs(self._path) ** 2 + 1e-5)
        return np.asarray(rest, np.float32)
