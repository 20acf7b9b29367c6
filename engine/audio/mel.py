"""The log-mel spectrogram that Whisper and its descendants read."""

from functools import cache

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence

_HOP = 160
_FFT = 400


def log_mel(audio: Samples, seconds: int, bands: int = 80) -> Samples:
    """Shape (bands, 100 * seconds). Shorter audio counts as followed by zeros."""
    count = seconds * INPUT_RATE // _HOP
    padded = np.concatenate([silence(_FFT // 2), audio, silence(_FFT)])
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::_HOP][:count]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FFT + 1)[:-1].astype(np.float32))) ** 2
    mel = np.full((bands, count), -10.0, np.float32)
    for band, (first, weights) in enumerate(_filters(bands)):
        # Band by band stays on this thread, where one big product would wake BLAS's own pool.
        energy = (power[:, first : first + len(weights)] * weights).sum(axis=1)
        mel[band, : len(frames)] = np.log10(np.maximum(energy, 1e-10))
    return np.asarray((np.maximum(mel, mel.max() - 8) + 4) / 4, np.float32)


@cache
def _filters(bands: int) -> list[tuple[int, Samples]]:
    """Triangles of equal area on Slaney's scale: linear up to 1 kHz (mel 15), then logarithmic."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(INPUT_RATE / 2000) / growth, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * growth))
    frequencies = np.fft.rfftfreq(_FFT, 1 / INPUT_RATE)
    filters = []
    for band in range(bands):
        corners = edges[band : band + 3]
        weights = np.interp(frequencies, corners, [0, 2 / (corners[2] - corners[0]), 0])
        used = np.flatnonzero(weights)
        filters.append((int(used[0]), weights[used[0] : used[-1] + 1].astype(np.float32)))
    return filters
