"""Chat models on torch, which is how they run on a GPU."""

import numpy as np
import pytest

from antiphon.engine.compute import at_once
from antiphon.engine.errors import SetupError
from antiphon.engine.llm.embedded.kv_cache import KvCache, ModelRunner
from tests.e2e.calls import PATIENT, client_of
from tests.server_process import server_process

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.long]

SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
}
ARCHITECTURES = {
    "llama": {},
    "mistral": {"sliding_window": 4},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}


@pytest.mark.parametrize("kind", ARCHITECTURES)
async def test_a_cache_that_is_shared_and_rewound_gives_the_logits_of_a_fresh_read(
    kind, compute, tmp_path
):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    from antiphon.engine.llm.torch.runtime import TorchRuntime

    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SIZES, **ARCHITECTURES[kind])
    model = AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(tmp_path)
    runtime = TorchRuntime(tmp_path, "cpu", 1, 64)
    opening = list(range(10, 20))
    prefix = KvCache(ModelRunner(runtime, compute, piece=3))
    await prefix.logits_after([*opening, 7, 7], at_once)
    for _ in range(2):
        cache = KvCache(ModelRunner(runtime, compute, piece=3), prefix=prefix)
        for tail in ([1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6, 7], [1, 9], [1], [8] * 9):
            with torch.no_grad():
                fresh = model(torch.tensor([opening + tail])).logits[0, -1].numpy()
            np.testing.assert_allclose(
                await cache.logits_after(opening + tail, at_once), fresh, atol=1e-4
            )


def test_a_torch_without_cuda_is_named_as_the_cause(tmp_path, monkeypatch):
    from antiphon.engine.llm.torch.runtime import TorchRuntime

    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(SetupError, match="cannot use the GPU"):
        TorchRuntime(tmp_path, "cuda", 1, 64)


async def test_a_real_model_answers_through_the_server():
    flags = ["--llm-backend", "torch", "--llm", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    with server_process(*flags, *PATIENT) as server:
        async with client_of(server) as client:
            response = await client.ask("What is the capital of France?")
            async for _ in response.text():
                if "Paris" in response.transcript:
                    break
    assert "Paris" in response.transcript
