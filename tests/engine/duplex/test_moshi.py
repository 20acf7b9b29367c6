"""Moshi and PersonaPlex on Kyutai's package, in its own environment, with tiny random weights."""

import asyncio
import base64

import anyio
import numpy as np
import pytest
from click.testing import CliRunner

from antiphon.cli.main import main
from antiphon.engine.duplex.moshi.model import open_backend
from antiphon.engine.errors import StageError
from antiphon.engine.settings import EngineSettings
from tests.doubles.caller import AUDIO, serving
from tests.doubles.stages import Script
from tests.engine.conftest import ENVIRONMENTS, run_fixture

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.long(default_models=False)]


def noise(seed, shape=(4, 1920)):
    return np.random.default_rng(seed).normal(0, 0.1, shape).astype("f")


@pytest.fixture(scope="module", autouse=True)
def bytecode_is_kept():
    """Three processes import torch, which is installed uncompiled. Only one should compile it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture(scope="module")
def python():
    arguments = ["models", "install", "moshi", "--share-torch", "--cache-dir", ENVIRONMENTS]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return ENVIRONMENTS / "envs" / "moshi" / "bin" / "python"


@pytest.fixture(scope="module")
def checkpoints(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moshi")
    run_fixture(python, "tiny_moshi.py", folder)
    return folder


def settings(checkpoints, profile):
    folder = str(checkpoints / profile)
    patient = {"stage_timeout_s": 120, "cache_dir": ENVIRONMENTS, "duplex_slots": 2}
    return EngineSettings(profile=profile, device="cpu", duplex=folder, **patient)


@pytest.fixture(scope="module")
async def moshi(checkpoints, compute):
    async with open_backend(settings(checkpoints, "moshi"), compute) as model:
        yield model


@pytest.fixture(scope="module")
async def personaplex(checkpoints, compute):
    async with open_backend(settings(checkpoints, "personaplex"), compute) as model:
        yield model


async def said(model, heard, instructions="", voice=None, after_s=0.0):
    await anyio.sleep(after_s)
    async with model.stream(instructions, voice) as stream:
        return np.stack([(await stream.step(frame, False)).audio for frame in heard])


def same(first, second):
    return np.allclose(first, second, atol=1e-4)


async def test_moshi_says_in_any_slot_what_kyutais_generator_says_alone(moshi, checkpoints):
    with np.load(checkpoints / "expected.npz") as expected:
        heard, spoken = expected["heard"], expected["spoken"].clip(-1, 1)
    assert spoken[1:].std() > 0.01
    for _ in range(2):  # the second time, each slot has had a caller
        results = await asyncio.gather(said(moshi, heard), said(moshi, heard, after_s=0.1))
        assert all(same(result, spoken) for result in results)


def test_a_voice_is_encoded_without_the_compiling_that_the_package_would_do(checkpoints):
    with np.load(checkpoints / "expected.npz") as expected:
        for_a_voice, by_the_package = expected["compiled"]
    assert by_the_package and not for_a_voice


async def test_moshi_refuses_a_call_beyond_its_slots_and_writes_nothing_while_muted(moshi):
    async with moshi.stream("", None) as stream, moshi.stream("", None):
        assert not any([(await stream.step(frame, True)).text for frame in noise(1)])
        assert any([(await stream.step(frame, False)).text for frame in noise(1)])
        with pytest.raises(StageError, match="--duplex-slots"):
            await said(moshi, noise(1))


async def test_moshi_calls_through_the_server_are_apart_and_follow_the_caller(moshi):
    async def call(server, seed):
        async with server.call(microphone=False) as caller:
            await caller.append(noise(seed, 24_000 * 6 // 5))
            while sum(len(event["delta"]) for event in caller.seen(AUDIO)) < 64_000:
                assert not caller.seen("error")
                await anyio.sleep(0.02)
        assert caller.spoken()
        data = b"".join(base64.b64decode(event["delta"]) for event in caller.seen(AUDIO))
        return np.frombuffer(data[:48_000], "<i2") / 32768

    with anyio.fail_after(120):
        async with serving(Script(continuous=moshi)) as server:
            apart = [await call(server, seed) for seed in (1, 2)]
            together = await asyncio.gather(call(server, 1), call(server, 2))
    assert all(map(same, apart, together))
    assert not same(*apart)


async def test_moshi_as_personaplex_follows_the_caller_the_prompt_and_the_voice(personaplex):
    plain = await said(personaplex, noise(1))
    other_caller, prompted = await asyncio.gather(
        said(personaplex, noise(2)), said(personaplex, noise(1), "a")
    )
    assert not same(plain, other_caller), "the caller is ignored"
    assert not same(plain, prompted)
    # One still reads its longer prompt while the other is talking.
    cloned, again = await asyncio.gather(
        said(personaplex, noise(1), voice=noise(3, 24_000)), said(personaplex, noise(1))
    )
    assert same(plain, again) and not same(plain, cloned)
