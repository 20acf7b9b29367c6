"""Short clips as WAV files, to hand to other programs."""

import io
import wave

from antiphon.engine.audio.pcm import Samples, encode


def wav_bytes(samples: Samples, rate: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setnchannels(1)
        writer.setsampwidth(2)
        writer.setframerate(rate)
        writer.writeframes(encode(samples))
    return file.getvalue()
