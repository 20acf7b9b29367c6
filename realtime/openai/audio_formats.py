"""Audio formats by their wire names, and the audio inside events."""

import base64
import io

import soundfile

from antiphon.engine.audio.pcm import OUTPUT_RATE, AudioFormat, Encoding, Samples, encode
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.audio.wav import wav_bytes
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.base64_input import read_base64

_ALIASES = {
    "pcm16": ("audio/pcm", "pcm", "pcm_s16le", "s16le"),
    "pcm_f32le": ("f32le", "float32"),
    "g711_ulaw": ("audio/pcmu",),
    "g711_alaw": ("audio/pcma",),
    "wav": (),
}
_ENCODINGS: dict[str, Encoding] = {"pcm_f32le": "float32", "g711_ulaw": "ulaw", "g711_alaw": "alaw"}
_WAV_SUBTYPES = {"pcm16": "PCM_16", "float32": "FLOAT", "ulaw": "ULAW", "alaw": "ALAW"}
_LONGEST_WAV_HEADER = 8192


def canonical_format(name: object, output: bool = False) -> str:
    usable = [known for known in _ALIASES if output or known != "wav"]
    for known in usable:
        if name == known or name in _ALIASES[known]:
            return known
    raise ValueError(f"unsupported audio format; use one of {', '.join(usable)}")


def audio_format(name: str, rate: int) -> AudioFormat:
    return AudioFormat(_ENCODINGS.get(name, "pcm16"), 8000 if name.startswith("g711") else rate)


def ga_format(name: str, rate: int) -> dict[str, object]:
    if name.startswith("g711"):
        return {"type": _ALIASES[name][0]}
    return {"type": "audio/pcm" if name == "pcm16" else name, "rate": rate}


async def from_base64(text: str, param: str) -> bytes:
    try:
        return await read_base64(text)
    except ValueError:
        raise WireError("bad_audio", f"{param} is not valid base64", param) from None


def refuse_other_wav(data: bytes, expected: AudioFormat, param: str) -> None:
    """A WAV file that is taken for raw samples of another format is only noise."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        return
    try:
        found = soundfile.info(io.BytesIO(data[:_LONGEST_WAV_HEADER]))
    except soundfile.SoundFileError:
        return
    wanted = (expected.rate, 1, _WAV_SUBTYPES[expected.encoding])
    if (found.samplerate, found.channels, found.subtype) != wanted:
        message = (
            f"{param} is a WAV file ({found.samplerate} Hz, {found.channels} channel(s), "
            f"{found.subtype}); send raw mono {expected.encoding} at {expected.rate} Hz"
        )
        raise WireError("bad_audio", message, param)


class DeltaEncoder:
    """One response's audio. The resampler ends with it, so nothing leaks into the next."""

    def __init__(self, name: str, rate: int) -> None:
        self.name = name
        self.format = audio_format(name, rate)
        self.sent_ms = 0.0
        self._resampler = Resampler(OUTPUT_RATE, self.format.rate)

    def encode(self, audio: Samples, flush: bool = False) -> str:
        """Base64, which is empty if there is nothing to send yet."""
        audio = self._resampler.push(audio, last=flush)
        self.sent_ms += len(audio) * 1000 / self.format.rate
        if self.name == "wav" and len(audio):
            data = wav_bytes(audio, self.format.rate)
        else:
            data = encode(audio, self.format.encoding)
        return base64.b64encode(data).decode()
