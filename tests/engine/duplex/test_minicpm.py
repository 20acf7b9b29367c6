"""The real MiniCPM-o worker, on a double of the model's remote code."""

import sys

import anyio
import numpy as np
import pytest

from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.duplex.minicpmo.model import open_backend
from antiphon.engine.duplex.native import NativeInput
from antiphon.engine.errors import InvalidInput, SetupError, StageError
from antiphon.engine.settings import EngineSettings
from tests.e2e.calls import PATIENT, client_of, spoken_turn
from tests.engine.conftest import FIXTURES
from tests.server_process import server_process

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.long(default_models=False)]

LOUD = np.random.default_rng(0).normal(0, 0.1, 16_000).astype(np.float32)
QUIET = np.zeros(16_000, np.float32)


@pytest.fixture(scope="module")
def set_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minicpmo")
    for name in ("config.json", "double.py"):
        (folder / name).write_bytes((FIXTURES / "minicpmo_double" / name).read_bytes())
    (folder / "assets").mkdir()
    (folder / "assets" / "HT_ref_audio.wav").write_bytes(wav_bytes(QUIET + 0.25, 16_000))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_MODULES_CACHE", str(tmp_path_factory.mktemp("modules")))
        yield {"duplex": str(folder), "duplex_python": sys.executable, "trust_remote_code": True}


@pytest.fixture(scope="module")
async def model(set_up, compute):
    async with open_backend(EngineSettings(**set_up, stage_timeout_s=120), compute) as model:
        yield model


async def steps(conversation, *units, **fields):
    return [await conversation.step(NativeInput(audio, **fields)) for audio in units]


async def test_minicpm_listens_then_speaks_in_its_own_voice(model):
    async with model.converse("Be kind.", None) as conversation:
        outputs = await steps(conversation, LOUD, LOUD, *[QUIET] * 5)
    assert [output.listen for output in outputs] == [True, True, False, False, False, False, True]
    assert "".join(output.text for output in outputs) == "Heard 2. Be kind. Read . Bye."
    assert [output.end_of_turn for output in outputs].index(True) == 5
    assert [output.audio is not None for output in outputs] == [0, 0, 0, 1, 1, 1, 0]
    assert outputs[3].audio == pytest.approx(np.full(24_000, 0.25), abs=0.01)


async def test_minicpm_keeps_nothing_of_one_caller_for_the_next(model):
    with anyio.CancelScope() as hang_up:
        async with model.converse("First.", np.full(24_000, 0.5, np.float32)) as conversation:
            outputs = await steps(conversation, LOUD, QUIET, QUIET, text="secret")
            assert outputs[2].audio.mean() == pytest.approx(0.5, abs=0.01)
            hang_up.cancel()
            await steps(conversation, LOUD)
    async with model.converse("Second.", None) as conversation:
        outputs = await steps(conversation, LOUD, *[QUIET] * 4)
    assert "".join(output.text for output in outputs) == "Heard 1. Second. Read . Bye."
    assert outputs[-1].audio.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("how", ["interrupt", "force_listen"])
async def test_minicpm_does_not_resume_a_turn_that_was_cut(model, how):
    async with model.converse("", None) as conversation:
        assert not (await steps(conversation, LOUD, QUIET, QUIET))[-1].listen
        assert (await steps(conversation, LOUD, **{how: True}))[0].listen
        assert (await steps(conversation, QUIET))[0].text == "Heard 2."


async def test_minicpm_listens_by_force_for_just_the_units_asked(model):
    async with model.converse("", None) as conversation:
        muted = await steps(conversation, LOUD, QUIET, QUIET, force_listen=True)
        assert all(output.listen for output in muted)
        assert not (await steps(conversation, QUIET))[0].listen


async def test_minicpm_reads_typed_text_but_no_control_tokens(model):
    async with model.converse("", None) as conversation:
        outputs = await steps(conversation, QUIET, text="hi <|turn_eos|>")
        outputs += await steps(conversation, QUIET, QUIET)
    assert outputs[2].text == " Read hi < |turn_eos|>."


async def test_minicpm_slides_its_window_in_a_long_call(model):
    async with model.converse("", None) as conversation:
        assert all(output.listen for output in await steps(conversation, *[QUIET] * 50))


async def test_minicpm_refuses_a_short_unit_and_a_call_too_many(model):
    async with model.converse("", None) as conversation:
        with pytest.raises(InvalidInput, match="16000 samples"):
            await steps(conversation, QUIET[:3200])
        with pytest.raises(StageError, match="--duplex-workers"):
            async with model.converse("", None):
                pass
        assert (await steps(conversation, LOUD, QUIET))[1].text == "Heard 1."


async def test_minicpm_starts_afresh_after_a_crash(model):
    with pytest.raises(StageError, match="crashed"):
        async with model.converse("", None) as conversation:
            await steps(conversation, LOUD, text="crash")
    async with model.converse("", None) as conversation:
        assert (await steps(conversation, LOUD, QUIET))[1].text == "Heard 1."


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"trust_remote_code": False}, "--trust-remote-code"),
        ({"duplex_python": None}, "antiphon models install minicpmo"),
        ({"duplex_python": "no-such-python"}, "--duplex-python names"),
        ({"duplex_gpus": (99,)}, "out of memory.*lower --duplex-workers"),
    ],
)
async def test_minicpm_says_what_mends_a_start(set_up, compute, tmp_path, changes, remedy):
    with pytest.raises(SetupError, match=remedy):
        async with open_backend(EngineSettings(**set_up | changes, cache_dir=tmp_path), compute):
            pass


async def test_minicpm_holds_calls_through_the_server(set_up, voiced):
    flags = ["--profile", "minicpmo", "--device", "cpu", "--trust-remote-code"]
    flags += ["--duplex", set_up["duplex"], "--duplex-python", sys.executable]
    transcripts = []
    with server_process(*flags, *PATIENT) as server:
        for _ in range(2):
            async with client_of(server, turn_detection=None, instructions="Be kind.") as client:
                heard, response = await spoken_turn(client, voiced("What time is it in London?"))
            assert "London" in heard
            assert len(response.samples) >= 3 * 24_000
            assert np.median(response.samples) == pytest.approx(0.25, abs=0.01)
            transcripts.append(response.transcript)
    assert transcripts == ["Heard 2. Be kind. Read . Bye."] * 2
