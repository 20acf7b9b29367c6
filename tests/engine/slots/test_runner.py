"""The engine of fixed slots, against transformers' own reading of each sequence alone."""

import random

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from antiphon.engine.llm.torch.runtime import SlotRuntime
from antiphon.engine.slots.cache import Past
from antiphon.engine.slots.runner import Row, Runner
from antiphon.engine.slots.stack import Stack, is_supported
from tests.doubles.cuda_graphs import stand_in_graphs

pytestmark = pytest.mark.slow

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GRANITE = {"embedding_multiplier": 3.0, "residual_multiplier": 0.4, "logits_scaling": 2.0}
DENSE_HYBRID = {
    "layer_types": ["attention"] * 2,
    "num_local_experts": 0,
    "position_embedding_type": "rope",
    "shared_intermediate_size": 40,
    "mamba_n_heads": 4,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 100.0}
FAMILIES = {
    "llama": {"attention_bias": True, "mlp_bias": True, "rope_parameters": YARN},
    "mistral": {"sliding_window": 4},
    "qwen2": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "qwen3": {"head_dim": 16},
    "smollm3": {"no_rope_layers": [1, 0]},
    "granite": GRANITE | {"attention_multiplier": 0.2},
    "granitemoehybrid": GRANITE | DENSE_HYBRID,
}


def tiny(kind, **changes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SIZES | FAMILIES.get(kind, {}) | changes)
    model = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    # As initialised, the norms are all ones and the biases zeros, which would hide a mix-up.
    for name, weight in model.named_parameters():
        weight.normal_(mean=1 if "norm" in name else 0, std=0.25)
    return model


def churn(model, runner, rounds, longest=20):
    """Six sequences join, grow, rewind, copy each other and leave. Each result is checked."""
    chance = random.Random(1)
    held = {}
    for _ in range(rounds):
        if len(held) > 1 and chance.random() < 0.3:
            (source, tokens), (target, _) = chance.sample(list(held.items()), 2)
            held[target] = tokens[: chance.randint(1, len(tokens))]
            runner.copy(source, target, len(held[target]))
        if held and chance.random() < 0.3:
            del held[chance.choice(list(held))]
        pasts = [*held, *(Past() for _ in range(6 - len(held)))]
        rows = []
        for past in chance.sample(pasts, chance.randint(1, 5)):
            tokens = held.get(past, [])
            new = chance.choices(range(50), k=chance.choice([1, 1, 1, 3, longest]))
            start = chance.randint(0, len(tokens)) if chance.random() < 0.2 else len(tokens)
            start = min(start, runner.context - len(new))
            held[past] = tokens[:start] + new
            rows.append(Row(past, start, new))
        for row, result in zip(rows, runner.run(rows), strict=True):
            alone = model(torch.tensor([held[row.past]]), use_cache=False).logits[0, -1]
            torch.testing.assert_close(result.on_device, alone, atol=2e-4, rtol=0)
            tokens, logits = result.on_host
            assert tokens[logits.argmax()] == alone.argmax()


@pytest.mark.parametrize("kind", FAMILIES)
def test_each_sequence_gets_what_it_gets_alone_while_others_come_and_go(kind):
    model = tiny(kind)
    assert is_supported(model.base_model)
    churn(model, SlotRuntime(model, 64, most_slots=3).runner, rounds=25)


@pytest.mark.parametrize("kind", ["qwen3", "mistral"])
def test_graphs_give_the_same_and_every_pass_has_one(kind):
    model = tiny(kind)
    with stand_in_graphs() as card:
        runner = SlotRuntime(model, 300, most_slots=3).runner
    assert runner.graphs.failure is None and len(runner.graphs) == card.captured
    runner.graphs._function = None
    churn(model, runner, rounds=25, longest=130)
    assert len(set(card.replayed)) > 8


def test_a_failed_capture_is_reported_and_the_same_step_runs_eagerly(caplog):
    model = tiny("qwen3")
    with stand_in_graphs(fails_at=3) as card:
        runner = SlotRuntime(model, 64).runner
    assert "without CUDA graphs" in caplog.text and "CUDA out of memory." in caplog.text
    churn(model, runner, rounds=5)
    assert not card.replayed


def test_a_step_that_reads_a_value_back_is_not_captured():
    def head(hidden):
        return hidden * hidden.max().item(), hidden

    with stand_in_graphs():
        runner = Runner(Stack(tiny("qwen3").model), 64, head)
    assert "not permitted" in runner.graphs.failure and not runner.graphs


def test_a_step_needs_only_the_shapes_of_its_tensors():
    """Meta tensors have no values to read back, and do not mix with those of the host."""
    with stand_in_graphs() as card:
        runner = SlotRuntime(tiny("qwen3", num_hidden_layers=1).to("meta"), 64, 1).runner
    assert runner.graphs.failure is None and card.captured


def test_a_step_compiles_as_one_graph_whatever_the_slots_hold():
    runner = SlotRuntime(tiny("qwen3"), 64).runner
    traced = []
    step = torch.compile(
        runner.step, fullgraph=True, backend=lambda graph, _: traced.append(graph) or graph
    )
    for layout in ([[0, 0, 4], [1, 0, 2]], [[1, 2, 1], [0, 0, 0]]):
        arguments = torch.randint(50, (2, 4)), torch.tensor(layout), 64
        torch.testing.assert_close(step(*arguments)[1], runner.step(*arguments)[1])
    assert len(traced) == 1


def test_an_overflow_in_one_sequence_does_not_reach_its_slots_next_owner():
    stack = Stack(tiny("qwen3").model)
    with stand_in_graphs():
        runner = Runner(stack, 64, most_slots=1)
    (spoiled,) = runner.run([Row(Past(), 0, torch.full((9, 32), torch.inf))])
    (clean,) = runner.run([Row(Past(), 0, torch.ones(2, 32))])
    assert spoiled.on_device.isnan().any() and clean.on_device.isfinite().all()


def test_a_sequence_past_the_context_is_refused():
    with pytest.raises(ValueError, match="context of 8"):
        SlotRuntime(tiny("qwen3"), 8).runner.run([Row(Past(), 0, [1] * 9)])


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("gemma", {}),
        ("llama", {"hidden_act": "gelu"}),
        ("llama", {"rope_parameters": YARN | {"rope_type": "dynamic"}}),
        ("granitemoehybrid", {"num_local_experts": 2}),
        ("granitemoehybrid", {"layer_types": ["mamba", "attention"]}),
        ("granitemoehybrid", {"position_embedding_type": "nope"}),
    ],
)
def test_a_model_that_computes_something_else_is_left_to_transformers(kind, changes):
    assert not is_supported(tiny(kind, **changes).base_model)
