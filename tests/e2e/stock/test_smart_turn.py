"""Smart Turn's weights come with Pipecat, whose analyzer is the reference for ours."""

from pathlib import Path

import numpy as np
import pytest
from openai import OpenAI

from antiphon.engine.turns.smart_turn import SmartTurn
from tests.e2e.stock.environments import run_program
from tests.e2e.stock.test_openai_sdk import joined, spoken_turn
from tests.server_process import server_process

pytestmark = pytest.mark.slow


def test_smart_turn_agrees_with_pipecat_and_serves_a_call(recording):
    finished = recording("Could you tell me what the capital of France is?", 16_000)
    paths = [finished]
    for share in (0.3, 0.45, 0.6, 0.75):
        paths.append(finished.with_suffix(f".{share}.pcm"))
        np.fromfile(finished, "<i2")[: int(finished.stat().st_size / 2 * share)].tofile(paths[-1])
    reference = run_program("pipecat", "pipecat_smart_turn", *paths)
    model = SmartTurn(Path(reference["model"]), threads=1)
    ours = [model.probability(np.fromfile(path, "<i2").astype("f") / 32768) for path in paths]
    # The model is quantized to 8 bits, so rounding in the features shows in the result.
    assert ours == pytest.approx(reference["probabilities"], abs=0.1)
    assert ours[0] > 0.5 > min(ours[1:])
    with server_process("--smart-turn", reference["model"]) as server:
        client = OpenAI(api_key="any", websocket_base_url=f"{server.ws_url}/v1")
        with client.realtime.connect(model="any") as connection:
            events = spoken_turn(connection, recording())
        assert "failed" not in server.log
    assert "Paris" in joined(events, "response.output_audio_transcript.delta")
