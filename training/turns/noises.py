"""Fits the guard against words that a recognizer finds in a noise.

    python -m training.turns.noises SPEECH NOISES    # two folders of short recordings

Each recording goes through a call's voice detection and both recognizers. Those that give words are
the examples. A third are kept unseen, and the figures are theirs.
"""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path

import anyio
import click
import numpy as np

from antiphon.clients.audio import read_audio
from antiphon.engine.asr import parakeet
from antiphon.engine.asr.base import TranscribeOptions, recognize
from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.pcm import INPUT_RATE, AudioFormat, encode
from antiphon.engine.audio.vad import SileroVad, frames_in
from antiphon.engine.compute import at_once
from antiphon.engine.loading import open_compute
from antiphon.engine.session.hearing.front_end import FrontEnd, ScoredFrame
from antiphon.engine.session.hearing.phantoms import VOICE, cues_of
from antiphon.engine.session.hearing.utterance import PAUSE
from antiphon.engine.settings import PARAKEET, EngineSettings
from antiphon.engine.turns.fitted import log_odds
from training.turns import logistic
from training.turns.pauses import ENGLISH

_CHUNK = INPUT_RATE // 5


def first_sound(path: Path, vad: SileroVad) -> list[ScoredFrame]:
    """What a call would transcribe, at a level and in a room that the file's name decides."""
    random = np.random.default_rng(zlib.crc32(path.name.encode()))
    audio = read_audio(path, INPUT_RATE)[: 4 * INPUT_RATE]
    audio = audio / (np.abs(audio).max() + 1e-6) * 10 ** (random.uniform(-24, -3) / 20)
    audio = np.pad(audio, (INPUT_RATE, INPUT_RATE // 2))
    audio += random.normal(0, 10 ** (random.uniform(-70, -45) / 20), len(audio))
    front_end = FrontEnd(vad, EchoCanceller(False))
    frames = []
    for start in range(0, len(audio), _CHUNK):
        data = encode(audio[start : start + _CHUNK])
        frames += front_end.push(data, AudioFormat(rate=INPUT_RATE), start / INPUT_RATE)
    voice = np.array([frame.voice for frame in frames])
    onsets = np.flatnonzero(np.minimum(voice[1:], voice[:-1]) >= 0.5)
    if not len(onsets):
        return []
    end = np.flatnonzero(voice >= VOICE)[-1] + 1 + PAUSE
    return frames[max(0, onsets[0] - frames_in(0.4)) : end]


async def listen(paths: list[Path], heard: dict[str, list], cache: Path) -> None:
    """Adds each recording's transcripts to `heard`, and keeps them in a file as it goes."""
    settings = EngineSettings(asr=PARAKEET)
    with open_compute(settings) as compute:
        both, vad = parakeet.open_backend(settings, compute), SileroVad()
        for path in paths:
            readings = []
            if frames := first_sound(path, vad):
                audio = np.concatenate([frame.audio for frame in frames])
                for recognizer in (both.whisper, both):
                    said = await recognize(recognizer, audio, TranscribeOptions("en"), at_once)
                    voice = [round(frame.voice, 3) for frame in frames]
                    readings.append([said.text, said.confidence, voice])
            heard[str(path)] = readings
            cache.write_text(json.dumps(heard))


def examples(folder: Path, heard: dict[str, list], unseen: bool) -> Iterator[logistic.Cues]:
    for path in sorted(folder.iterdir()):
        if (zlib.crc32(path.name.encode()) % 3 == 0) == unseen:
            for text, confidence, voice in heard[str(path)]:
                if ENGLISH.has_words(text) and confidence >= 0.1:
                    yield cues_of(confidence, voice)


@click.command(help=__doc__)
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.argument("noises", type=click.Path(exists=True, path_type=Path))
def main(speech: Path, noises: Path) -> None:
    cache = noises.parent / "heard.json"
    heard = json.loads(cache.read_text()) if cache.exists() else {}
    if new := [p for p in (*speech.iterdir(), *noises.iterdir()) if str(p) not in heard]:
        anyio.run(listen, new, heard, cache)
    words, sounds = (list(examples(folder, heard, unseen=False)) for folder in (speech, noises))
    # Losing a share of the words is as bad as answering the same share of the noises.
    counts = [1.0] * len(words) + [len(words) / len(sounds)] * len(sounds)
    weights = logistic.fit(words + sounds, [True] * len(words) + [False] * len(sounds), counts)
    logistic.save("speech", weights)
    click.echo(weights)
    for folder in (speech, noises):
        scores = [log_odds(weights, cues) for cues in examples(folder, heard, unseen=True)]
        passed = sum(score >= 0 for score in scores)
        click.echo(f"{folder.name}: {passed} of {len(scores)} unseen transcripts pass")


if __name__ == "__main__":
    main()
