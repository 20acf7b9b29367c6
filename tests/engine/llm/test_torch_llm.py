"""Chat models on torch, which is how they run on a GPU."""

import asyncio
import json
import threading
from contextlib import closing

import numpy as np
import pytest

from antiphon.engine.compute import ComputePool, at_once
from antiphon.engine.errors import SetupError
from antiphon.engine.llm.base import ChatRequest, Tool
from antiphon.engine.llm.embedded.kv_cache import KvCache
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.embedded.runner import ModelRunner
from antiphon.engine.llm.embedded.sampler import Sampler
from antiphon.engine.llm.embedded.scores import SHORTLIST, Scores
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.loader import CHECKPOINT_FILES
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.gpu import lanes_for
from tests.e2e.calls import PATIENT, client_of
from tests.engine.llm.chats import dialogue, reply
from tests.server_process import server_process

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.long]

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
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
    "gemma2": {"sliding_window": 4, "attn_logit_softcapping": None},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}


@pytest.mark.parametrize("kind", ARCHITECTURES)
async def test_a_cache_that_is_shared_and_rewound_gives_the_logits_of_a_fresh_read(kind, compute):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    from antiphon.engine.llm.torch.runtime import runtime_for

    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SIZES, **ARCHITECTURES[kind])
    model = AutoModelForCausalLM.from_config(config).eval()
    runtime = runtime_for(model, 64)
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
    from antiphon.engine.runtime.torch_models import load_model

    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(SetupError, match="cannot use the GPU"):
        load_model(None, tmp_path, "cuda", 1)


async def test_a_gpu_model_has_one_lane_that_work_on_the_cpu_does_not_hold_up(compute):
    released = threading.Event()
    with lanes_for("cpu", compute) as shared, lanes_for("cuda", compute) as own:
        assert shared is compute and own.lanes == 1
        held = compute.run(lambda: released.wait(60), at_once)
        assert await asyncio.gather(held, own.run(released.set, at_once)) == [True, None]


def test_the_sampler_chooses_from_the_shortlist_what_it_would_from_all_logits(template):
    sampler = Sampler(template, None, "I am cut of", adapted=False, tool_names=["next_tide"])
    for seed in range(20):
        logits = np.random.default_rng(seed).normal(10, 0.01, 49_152).astype("f")
        likeliest = logits.argsort()[::-1]
        # All of the best are recent, so the penalty makes the choice fall far down the list.
        written = likeliest[:128].tolist()
        tokens = np.sort(likeliest[:SHORTLIST])
        chosen = sampler.choose(Scores(tokens, logits[tokens], None), written)
        assert chosen == sampler.choose(Scores.of(logits), written)


LARGE = [
    pytest.param(name, marks=pytest.mark.large)
    for name in ("ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM3-3B")
]


@pytest.mark.parametrize("name", [SMALL, *LARGE])
async def test_real_weights_give_calls_that_share_slots_what_transformers_gives_each(name):
    from transformers import AutoModelForCausalLM

    from antiphon.engine.llm.torch.plain import PlainRuntime
    from antiphon.engine.llm.torch.runtime import SlotRuntime
    from antiphon.engine.runtime.torch_models import load_model

    folder = hub.fetch(name, CHECKPOINT_FILES)
    weights, template = load_model(AutoModelForCausalLM, folder, "cpu", 2), ChatTemplate(folder)
    horn = Tool("horn", "", {"properties": {"blasts": {"enum": [1, 2]}}, "required": ["blasts"]})
    asking = ChatRequest("Be brief.", dialogue("What is the capital of Italy?"), max_tokens=9)
    honking = ChatRequest("Be brief.", dialogue("Honk twice."), (horn,), "horn")
    unfinished = ChatRequest("", dialogue("I would like a coffee with"))

    async def three_calls(runtime):
        with closing(ComputePool(follow_up_s=0.2)) as pool:
            model = EmbeddedModel(runtime, template, pool, piece=48)
            await model.warm_up("Be brief.")
            (text, _), (_, call, _), score = await asyncio.gather(
                reply(model.open(), asking),
                reply(model.open(), honking),
                model.open().completeness(unfinished, at_once),
            )
        return text, json.loads(call.arguments), score

    text, arguments, score = await three_calls(SlotRuntime(weights, 512, most_slots=3))
    assert "Rome" in text and 0 < score < 0.01
    alone = await three_calls(PlainRuntime(weights, 512))
    assert alone == (text, arguments, pytest.approx(score, rel=0.01))


async def test_a_real_model_answers_through_the_server():
    flags = ["--llm-backend", "torch", "--llm", SMALL]
    with server_process(*flags, *PATIENT) as server:
        async with client_of(server) as client:
            response = await client.ask("What is the capital of France?")
            async for _ in response.text():
                if "Paris" in response.transcript:
                    break
    assert "Paris" in response.transcript
