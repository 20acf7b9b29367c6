"""The log-mel spectrograms that recognizers read. Both have a frame for every 10 ms."""

from functools import cache

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence

_HOP = 160
_WINDOW = 400


def log_mel(audio: Samples, seconds: int, bands: int = 80) -> Samples:
    """Whisper's, of the shape (bands, 100 * seconds). Shorter audio counts as followed by zeros."""
    count = seconds * INPUT_RATE // _HOP
    energy = _mel_energy(audio, np.hanning(_WINDOW + 1)[:-1], _WINDOW, count, bands)
    mel = np.full((bands, count), -10.0, np.float32)
    mel[:, : energy.shape[1]] = np.log10(np.maximum(energy, 1e-10))
    return np.asarray((np.maximum(mel, mel.max() - 8) + 4) / 4, np.float32)


def standardized_log_mel(audio: Samples, bands: int) -> Samples:
    """NeMo's, of the shape (frames, bands). Each band has a mean of 0 and a deviation of 1."""
    emphasized = np.concatenate([audio[:1], audio[1:] - np.float32(0.97) * audio[:-1]])
    energy = _mel_energy(emphasized, np.hanning(_WINDOW), 512, len(audio) // _HOP, bands)
    mel = np.log(energy.T + 2.0**-24)
    return np.asarray((mel - mel.mean(axis=0)) / (mel.std(axis=0, ddof=1) + 1e-5), np.float32)


def _mel_energy(audio: Samples, window: np.ndarray, fft: int, count: int, bands: int) -> Samples:
    """The shape is (bands, frames), with at most `count` frames."""
    padded = np.concatenate([silence(_WINDOW // 2), audio, silence(_WINDOW)])
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP][:count]
    power = np.abs(np.fft.rfft(frames * window.astype(np.float32), fft)) ** 2
    # Band by band stays on this thread, where one big product would wake BLAS's own pool.
    return np.stack(
        [
            (power[:, first : first + len(weights)] * weights).sum(axis=1)
            for first, weights in _filters(bands, fft)
        ]
    )


@cache
def _filters(bands: int, fft: int) -> list[tuple[int, Samples]]:
    """Triangles of equal area on Slaney's scale: linear up to 1 kHz (mel 15), then logarithmic."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(INPUT_RATE / 2000) / growth, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * growth))
    frequencies = np.fft.rfftfreq(fft, 1 / INPUT_RATE)
    filters = []
    for band in range(bands):
        corners = edges[band : band + 3]
        weights = np.interp(frequencies, corners, [0, 2 / (corners[2] - corners[0]), 0])
        used = np.flatnonzero(weights)
        filters.append((int(used[0]), weights[used[0] : used[-1] + 1].astype(np.float32)))
    return filters
