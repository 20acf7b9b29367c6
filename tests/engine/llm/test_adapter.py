import logging
import re
from random import Random

import pytest

from antiphon.engine.llm.embedded import adapter
from antiphon.engine.llm.embedded.speed import report_speed
from antiphon.engine.settings import EngineSettings
from benchmarks.answers.cases import load_cases
from training.scripts import DIALOGUES, FINISHING_ROUNDS, read_agents


def test_the_default_model_is_converted_with_the_adapter(runtime):
    assert runtime.adapted
    assert adapter.PATH.stat().st_size < 5_000_000


@pytest.mark.slow
def test_other_weights_of_the_same_shape_do_not_get_it(tmp_path):
    import torch
    from safetensors.torch import save_file

    weights = {"model.layers.0.self_attn.k_proj.weight": torch.ones(320, 960)}
    save_file(weights, tmp_path / "model.safetensors")
    assert adapter.fingerprint(tmp_path) and not adapter.fits(tmp_path)


def test_the_dialogues_share_no_agent_and_no_tool_with_the_benchmark():
    folders = [DIALOGUES, *(DIALOGUES / name for name in FINISHING_ROUNDS)]
    agents = [agent for folder in folders for agent in read_agents(Random(0), folder)]
    requests = [example.request for agent in agents for example in agent]
    cases = load_cases(held_out=False) + load_cases(held_out=True)
    shared = {r.instructions for r in requests} & {case.instructions for case in cases}
    assert shared == {EngineSettings().instructions}
    trained = {tool.name for request in requests for tool in request.tools}
    assert not trained & {tool.name for case in cases for tool in case.tools}


@pytest.mark.parametrize(
    ("profile", "token_s", "advice"),
    [
        ("cpu", 0.012, "83 tokens a second; this machine could run --profile cpu-large"),
        ("cpu", 0.04, "25 tokens a second$"),
        ("cpu", 0.2, "too few.*try --llm-url"),
        ("cpu-large", 0.012, "83 tokens a second$"),
        ("cpu-large", 0.12, "too few.*try --profile cpu or"),
    ],
)
def test_the_start_says_which_profile_suits_the_machine(profile, token_s, advice, caplog):
    with caplog.at_level(logging.INFO):
        report_speed(EngineSettings(profile=profile), token_s)
    (line,) = caplog.messages
    assert re.search(advice, line)
