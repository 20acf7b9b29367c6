import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.doubles.caller import DONE
from tests.doubles.stages import COUNT, replying, tones
from tests.realtime.sockets import calling, eventually

pytestmark = pytest.mark.anyio


async def test_metrics_tell_what_happened_in_a_call():
    async with calling(replying(["Well, then.", 1.0, COUNT]), turn_taking={}) as caller:
        await caller.refusal("nonsense")
        await caller.speak("tell me a story")
        await eventually(lambda: "one" in caller.spoken())
        await caller.append(tones("but wait what time is it", 24_000))
        await caller.until(DONE)
        await eventually(lambda: caller.server.metric("continuation_lateness_seconds_count"))
        text = (await caller.server.http("GET", "/metrics")).text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    assert all(sample.name.startswith("antiphon_") for sample in samples)
    values = {(s.name.removeprefix("antiphon_"), *s.labels.values()): s.value for s in samples}
    expected = {
        ("sessions",): 1,
        ("sessions_started_total",): 1,
        ("queue_depth",): 0,
        ("errors_total", "client_event"): 1,
        ("errors_total", "llm"): 0,
        ("refusals_total", "full"): 0,
        ("responses_total", "failed"): 0,
        ("responses_total", "interrupted"): 1,
        ("barge_in_stop_seconds_count",): 1,
    }
    assert {key: values.get(key) for key in expected} == expected
    assert values["underrun_seconds_count",] and values["input_lag_seconds_count",]
    stages = {key[1] for key in values if key[0] == "reply_seconds_count"}
    assert {"asr", "llm", "tts", "total"} <= stages
