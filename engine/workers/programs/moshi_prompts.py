"""PersonaPlex's prompt: the frames that the model is made to say before it hears the caller.

They are a voice, half a second of silence, the instructions at one token a frame, and silence
again. All the while, the caller's side carries a tone.
"""

import io
import tarfile
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import torch
from moshi.utils.compile import no_compile

from .host import Refused

PADDING = 3
SILENCE = (948, 243, 1178, 546, 1736, 1030, 1978, 2008)
TONE = (430, 1268, 381, 1611, 1095, 1495, 56, 472)
_SILENT_FRAMES = 6
_VOICE_LEVEL = 10 ** (-24 / 20)


class Forced(NamedTuple):
    """What one step must produce."""

    text: int
    codes: tuple[int, ...]
    """As the model writes them: all but the first belong to the frame before."""
    embedding: Any = None
    """For a stored voice, this takes the place of the step's whole input."""


class Voice(NamedTuple):
    steps: list[Forced]
    last_frame: tuple[int, ...] = SILENCE


def prompt(voice: Voice, tokens: list[int]) -> list[Forced]:
    pause = [PADDING] * _SILENT_FRAMES
    first, *rest = [Forced(text, SILENCE) for text in (*pause, *tokens, *pause)]
    return [*voice.steps, first._replace(codes=(SILENCE[0], *voice.last_frame[1:])), *rest]


def recorded_voice(mimi: Any, audio: Any) -> Voice:
    """`mimi` must not be streaming. The model was trained on voices at about -24 LUFS."""
    frames = torch.nn.functional.pad(audio, (0, -len(audio) % mimi.frame_size))
    power = frames.view(-1, mimi.frame_size).square().mean(1)
    # As in a loudness meter, pauses do not count.
    level = power[power >= power.mean() / 10].mean().sqrt()
    if len(power) < _SILENT_FRAMES or level < 1e-4:
        raise Refused("the voice's recording is silent, or under half a second long")
    # Each recording has a new length, and compiling for it would stall every call for seconds.
    with no_compile():
        codes = mimi.encode((frames * _VOICE_LEVEL / level)[None, None])[0].T.tolist()
    # The model starts from a token of its own, in the place of the first frame.
    steps = [Forced(PADDING, (now[0], *before[1:])) for before, now in pairwise(codes)]
    return Voice(steps, tuple(codes[-1]))


def stored_voice(folder: Path, name: str) -> Voice:
    """One of the checkpoint's voices.tgz, or a .pt file of the same form."""
    stored = torch.load(io.BytesIO(_voice_file(folder, name)), "cpu", weights_only=True)
    embeddings = stored["embeddings"].flatten(1)
    # The cache is a ring of the codes around the last step: text, then the model's own codes.
    ring = stored["cache"][0, 1 : 1 + len(SILENCE)].T.tolist()
    last, following = (ring[(len(embeddings) + ahead) % len(ring)] for ahead in (0, 1))
    # Only the last step's codes are ever read, since the others are followed by an embedding.
    return Voice([Forced(PADDING, tuple(last), each) for each in embeddings], tuple(following))


def _voice_file(folder: Path, name: str) -> bytes:
    if name.endswith(".pt") and Path(name).expanduser().is_file():
        return Path(name).expanduser().read_bytes()
    if not (folder / "voices.tgz").is_file():
        raise Refused(f"{folder} has no voices.tgz; give a recording with --ref-audio")
    with tarfile.open(folder / "voices.tgz") as archive:
        files = {PurePosixPath(m.name).stem: m for m in archive if m.name.endswith(".pt")}
        member = files.get(name.removesuffix(".pt").upper())
        if not (member and (file := archive.extractfile(member))):
            raise Refused(f"--duplex-voice must be a .pt file or one of {', '.join(sorted(files))}")
        return file.read()
