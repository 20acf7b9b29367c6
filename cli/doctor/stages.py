"""Puts the stages to work: each remote one by itself, and then all of them in one turn."""

import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
import numpy as np

from antiphon.cli.doctor.finding import Finding, Verdict, warn_if
from antiphon.engine.asr.base import TranscribeOptions, recognize
from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE, AudioFormat, Samples, encode, silence
from antiphon.engine.compute import Compute, at_once
from antiphon.engine.config import ReplySettings, SessionConfig
from antiphon.engine.errors import InvalidInput, SetupError, StageError
from antiphon.engine.jobs import Failure
from antiphon.engine.loading import open_compute, open_recognizer, open_speaker, open_stages
from antiphon.engine.runtime.audio_service import open_service
from antiphon.engine.session import commands, outputs
from antiphon.engine.session.handle import open_session
from antiphon.engine.settings import EngineSettings
from antiphon.engine.stages import Stages
from antiphon.engine.tts.speech import SpeechOptions

_QUESTION = "What is the capital of France?"
_SLOW_S = 3.0
_GIVE_UP_S = 120
_TRY_EACH = "try the stages with `say` and `transcribe`"
_FAULTS = (SetupError, StageError, InvalidInput)


async def try_remote_stages(settings: EngineSettings) -> list[Finding]:
    trials = (
        ("asr", settings.asr_url, _transcribe),
        ("llm", settings.llm_url, _reach_chat),
        ("tts", settings.tts_url, _speak),
    )
    with open_compute(settings) as compute:
        return [
            await _timed(f"remote {stage}", partial(trial, settings, compute))
            for stage, url, trial in trials
            if url
        ]


async def _timed(subject: str, trial: Callable[[], Awaitable[None]]) -> Finding:
    began = time.monotonic()
    try:
        await trial()
    except _FAULTS as error:
        fact, _, remedy = str(error).partition("; ")
        return Finding(subject, Verdict.FAIL, fact, remedy or "see that endpoint's own log")
    return Finding(subject, Verdict.OK, f"answered in {(time.monotonic() - began) * 1000:.0f} ms")


async def _transcribe(settings: EngineSettings, compute: Compute) -> None:
    async with open_recognizer(settings, compute) as recognizer:
        await recognize(recognizer, silence(INPUT_RATE), TranscribeOptions(), at_once)


async def _speak(settings: EngineSettings, compute: Compute) -> None:
    async with open_speaker(settings, compute) as speaker:
        async for _ in speaker.speak("Hello."):
            pass


async def _reach_chat(settings: EngineSettings, compute: Compute) -> None:
    """Only that it is there and takes the key. The turn shows whether its model answers."""
    url = (settings.llm_url or "").removesuffix("/chat/completions")
    async with open_service("llm", url, None, settings.llm_api_key, 10) as service:
        await service.check_reachable()


async def try_a_turn(settings: EngineSettings) -> Finding:
    """The voice asks a question, and a session hears it and answers."""
    try:
        async with open_stages(settings) as stages:
            chunks = stages.speaker.speak(_QUESTION, SpeechOptions(seed=1))
            question = np.concatenate([*[chunk.audio async for chunk in chunks], silence(1)])
            with anyio.move_on_after(_GIVE_UP_S):
                return await _converse(stages, settings.instructions, question)
    except _FAULTS as error:
        return Finding("turn", Verdict.FAIL, "the stages did not start", str(error))
    remedy = "run `antiphon serve --log-level debug` to see which stage is stuck"
    return Finding("turn", Verdict.FAIL, f"no reply within {_GIVE_UP_S} s", remedy)


async def _converse(stages: Stages, instructions: str, question: Samples) -> Finding:
    sender, events = anyio.create_memory_object_stream[object](math.inf)
    config = SessionConfig(ReplySettings(instructions), None, echo_cancellation=False)
    heard: str | None = None
    said = ""
    wait_s = None
    spoken_s = 0.0
    done = False
    with sender, events:
        async with open_session(stages, config, sender.send_nowait) as session:
            await session.submit(commands.AppendAudio(encode(question), AudioFormat()))
            await session.submit(commands.Commit(respond=True))
            asked_at = time.monotonic()
            # A few seconds of a reply are proof enough, and a duplex model may never stop.
            while heard is None or not (done or spoken_s > 3):
                match await events.receive():
                    case Failure(stage, message):
                        remedy = f"check the settings of the {stage} stage, and any log above"
                        return Finding("turn", Verdict.FAIL, message, remedy)
                    case outputs.Transcribed(item):
                        heard = item.text
                    case outputs.AudioDelta(audio, words):
                        wait_s = wait_s or time.monotonic() - asked_at
                        spoken_s += len(audio) / OUTPUT_RATE
                        said += "".join(word.text for word in words)
                    case outputs.Listening("no_speech" | "stop"):
                        fact = f"the voice's question was heard as {heard or ''!r}"
                        return Finding("turn", Verdict.FAIL, fact, _TRY_EACH)
                    case outputs.ResponseDone():
                        done = True
    if not heard or wait_s is None:
        fact = f"heard {heard!r}, and said {said!r}"
        return Finding("turn", Verdict.FAIL, fact, _TRY_EACH)
    fact = f"heard {heard!r}, and after {wait_s * 1000:.0f} ms said {said.strip()!r}"
    remedy = "that is slow; close other programs, or choose smaller models"
    return Finding("turn", warn_if(wait_s > _SLOW_S), fact, remedy)
