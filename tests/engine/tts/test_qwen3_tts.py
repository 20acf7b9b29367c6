"""Qwen3-TTS on the official package, in its own environment, with tiny random weights."""

from contextlib import aclosing
from dataclasses import replace

import anyio
import httpx
import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from antiphon.cli.main import main
from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.compute import at_once
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.loading import open_speaker
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.speech import SpeechOptions
from tests.e2e.calls import PATIENT, client_of, spoken_turn
from tests.engine.conftest import ENVIRONMENTS, run_fixture
from tests.server_process import server_process

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.long(default_models=False)]

WORDS = "Good morning, all of you.".split()
NAMED = SpeechOptions("vivian", language="de-DE", instructions="Whisper.", seed=5)
DESIGNED = SpeechOptions(task_type="VoiceDesign", instructions="A deep voice.", seed=5)


@pytest.fixture(scope="module")
def python():
    arguments = ["models", "install", "qwen3-tts", "--share-torch", "--cache-dir", ENVIRONMENTS]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return ENVIRONMENTS / "envs" / "qwen3-tts" / "bin" / "python"


@pytest.fixture(scope="module")
def checkpoints(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen3_tts")
    run_fixture(python, "tiny_qwen3_tts.py", folder)
    return folder


@pytest.fixture(scope="module")
def expected(checkpoints):
    with np.load(checkpoints / "expected.npz") as arrays:
        return dict(arrays)


def settings_for(checkpoints, *kinds, **changes):
    tts = tuple(str(checkpoints / kind) for kind in kinds)
    return EngineSettings(tts=tts, cache_dir=ENVIRONMENTS, stage_timeout_s=120, **changes)


@pytest.fixture(scope="module")
async def speaker(checkpoints, expected, compute):
    recording = checkpoints / "voice.wav"
    recording.write_bytes(wav_bytes(expected["reference"][::-1], 24_000))
    kinds = "custom_voice", "voice_design", "base"
    settings = settings_for(checkpoints, *kinds, ref_audio=recording)
    async with open_speaker(settings, compute) as speaker:
        yield speaker


async def streamed(speaker, options, chunk=3):
    """A clause as the voice makes it, before any trimming."""
    async with speaker.cast(options).voice.open(WORDS, options, at_once) as segment:
        pieces, frames = [], []
        async for frame in segment.talk():
            frames.append(frame)
            if len(frames) == chunk:
                pieces.append(await segment.code2wav(frames))
                frames = []
        return np.concatenate([*pieces, await segment.code2wav(frames)] if frames else pieces)


def snr_db(truth, attempt):
    assert truth.shape == attempt.shape
    assert 0.01 < truth.std() < 0.7, "silence or clipping would agree with anything"
    return 10 * np.log10(np.sum(truth**2) / max(np.sum((truth - attempt) ** 2), 1e-20))


def differ(one, other):
    return one.shape != other.shape or snr_db(one, other) < 20


def test_qwen3_tts_stateful_decoding_is_exact_and_72_frames_of_context_beat_25(expected):
    ways = ("stateful", "context_72", "context_25")
    stateful, long, short = (snr_db(expected["whole"], expected[way]) for way in ways)
    print(f"stateful {stateful:.0f} dB, context 72 {long:.0f} dB, context 25 {short:.0f} dB")
    assert stateful > 90 and stateful > long + 20 and long > short + 6


async def test_qwen3_tts_streams_the_packages_one_shot_speech(speaker, expected):
    assert len(expected["named"]) > 12 * 1920
    assert snr_db(expected["named"], await streamed(speaker, NAMED)) > 90


def test_qwen3_tts_says_the_same_from_graphs_that_it_shares_with_other_clauses(expected):
    assert snr_db(expected["named"], expected["captured"]) > 90


@pytest.mark.parametrize("change", [{"voice": "ryan"}, {"language": "en"}, {"instructions": None}])
async def test_qwen3_tts_follows_each_option(speaker, expected, change):
    assert differ(expected["named"], await streamed(speaker, replace(NAMED, **change)))


async def test_qwen3_tts_clones_as_the_package_does(speaker, expected):
    reference = expected["reference"]
    options = SpeechOptions("alloy", ref_audio=reference, ref_text="A reference.", seed=5)
    assert speaker.cast(options).notes == ()
    assert snr_db(expected["cloned"], await streamed(speaker, options)) > 90
    assert differ(expected["cloned"], await streamed(speaker, replace(options, ref_text=None)))


async def test_qwen3_tts_speaks_in_the_operators_recording_by_default(speaker):
    assert speaker.cast(SpeechOptions()).voice.name == "clone"
    assert len([chunk async for chunk in speaker.speak("Hi.", SpeechOptions(seed=5))])


async def test_qwen3_tts_keeps_a_designed_voice_from_clause_to_clause(speaker):
    async def voice_behind(words, description):
        options = replace(DESIGNED, instructions=description, seed=None)
        async with speaker.cast(options).voice.open(words, options, at_once) as segment:
            async with aclosing(segment.talk()) as frames:
                await anext(frames)
            return segment._lead

    first = await voice_behind(["One."], "A deep voice.")
    assert first and first == await voice_behind(["Another", "clause."], "A deep voice.")
    assert first != await voice_behind(["One."], "A bright voice.")


async def test_qwen3_tts_serves_clauses_at_once_and_after_a_cancelled_one(speaker, expected):
    async with aclosing(speaker.speak("A clause that nobody hears to its end.", NAMED)) as chunks:
        await anext(chunks)

    async def check(chunk):
        assert snr_db(expected["named"], await streamed(speaker, NAMED, chunk)) > 90

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(check, 1)
        tasks.start_soon(check, 7)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (replace(NAMED, instructions="Slowly. " * 200), "has room for 1536"),
        (SpeechOptions(language="fi"), "choose from en, de"),
        (SpeechOptions(task_type="VoiceDesign"), "needs instructions"),
        (SpeechOptions(ref_audio=np.zeros(10, np.float32)), "quarter of a second"),
    ],
)
async def test_qwen3_tts_names_what_a_request_lacks(speaker, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        await streamed(speaker, options)


@pytest.mark.parametrize(
    ("kinds", "changes", "cause"),
    [
        (["voice_design"], {}, "takes a Base checkpoint too"),
        (["base"], {}, "give --ref-audio"),
        (["base", "base"], {}, "at most one"),
        (["custom_voice"], {"voice": "bob"}, "choose --voice from ryan, vivian"),
        (["custom_voice"], {"voice_design": "Deep."}, "needs a VoiceDesign checkpoint"),
        (["base/speech_tokenizer"], {}, "not a Qwen3-TTS 12Hz checkpoint"),
        (["base"], {"ref_audio": "absent.wav"}, "cannot use absent.wav"),
    ],
)
async def test_qwen3_tts_refuses_a_bad_set_up(checkpoints, compute, kinds, changes, cause):
    with pytest.raises(SetupError, match=cause):
        async with open_speaker(settings_for(checkpoints, *kinds, **changes), compute):
            pass


async def test_qwen3_tts_answers_a_call_and_the_call_outlives_a_crash(python, checkpoints, voiced):
    flags = [
        *("--tts", checkpoints / "custom_voice", "--tts-python", python, "--voice", "vivian"),
        *("--code2wav-mode", "context"),
    ]
    with server_process(*flags, *PATIENT) as server:
        voices = httpx.get(f"{server.http_url}/v1/audio/voices").json()["voices"]
        assert voices == ["vivian", "ryan"]
        async with client_of(server, turn_detection=None) as client:
            heard, response = await spoken_turn(client, voiced("What is the capital of France?"))
            assert "France" in heard and "Paris" in response.transcript
            assert len(response.samples)

            (worker,) = psutil.Process(server.process.pid).children()
            # Stopped first, so that the reply is still under way when it dies.
            worker.suspend()
            doomed = await client.say("Nobody hears this.")
            # A failure in the first two seconds would be tried again on the next worker.
            await anyio.sleep(4)
            worker.kill()
            assert await doomed.wait() == "failed"
            after = await client.say("Back.")
            assert await after.wait() == "completed" and len(after.samples)
        (successor,) = psutil.Process(server.process.pid).children()
    assert not successor.is_running()
