"""The operator's recording of a voice to clone."""

from pathlib import Path

from antiphon.engine.audio.files import read_audio
from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples
from antiphon.engine.compute import Compute
from antiphon.engine.errors import InvalidInput, SetupError

_SHORTEST_S = 0.5
_LONGEST_S = 60


async def read_reference(path: Path, compute: Compute) -> Samples:
    try:
        with path.expanduser().open("rb") as file:
            audio = await read_audio(file, compute, OUTPUT_RATE, _LONGEST_S)
        if len(audio) < _SHORTEST_S * OUTPUT_RATE:
            raise InvalidInput("it is under half a second long")
    except (OSError, InvalidInput) as error:
        raise SetupError(
            f"cannot use {path} as a voice ({error}); give a recording with --ref-audio"
        ) from error
    return audio
