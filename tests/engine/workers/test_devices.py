"""How a worker sets torch up, for cards that are only described."""

import pytest
import torch

from antiphon.engine.workers.programs import qwen3_tts
from antiphon.engine.workers.programs.devices import compile_failure, prepare_torch
from antiphon.engine.workers.programs.host import Request
from antiphon.engine.workers.programs.wire import Message

pytestmark = pytest.mark.slow


@pytest.fixture
def card(monkeypatch):
    def describe(bfloat16):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: bfloat16)

    yield describe
    torch.backends.cuda.enable_cudnn_sdp(True)


def test_attention_on_a_gpu_is_not_left_to_cudnn(card):
    card(bfloat16=True)
    assert prepare_torch("cuda", torch.get_num_threads()) is torch.bfloat16
    assert not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize(("bfloat16", "dtype"), [(True, "bfloat16"), (False, "float32")])
def test_qwen3_tts_never_loads_in_float16(card, monkeypatch, bfloat16, dtype):
    def load_model(folder, device, dtype):
        raise LookupError(dtype)

    card(bfloat16)
    monkeypatch.setattr(qwen3_tts, "load_model", load_model)
    args = {"device": "cuda", "threads": torch.get_num_threads(), "context": None}
    fields = {"id": 0, "method": "load", "args": args | {"checkpoints": ["folder"]}}
    with pytest.raises(LookupError, match=f"torch.{dtype}"):
        qwen3_tts.Program(Request(Message(fields), print))


def test_a_compiler_that_fails_at_its_first_call_is_found_out(monkeypatch):
    def without_triton(values):
        raise RuntimeError("Cannot find a working triton installation.\nMore advice.")

    monkeypatch.setattr(torch, "compile", lambda function: function)
    assert compile_failure("cpu") is None
    monkeypatch.setattr(torch, "compile", lambda function: without_triton)
    assert compile_failure("cpu") == "RuntimeError: Cannot find a working triton installation."
