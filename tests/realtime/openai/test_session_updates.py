import pytest

from tests.doubles.caller import DONE, DUPLEX, GA, TRANSCRIBED
from tests.doubles.stages import LevelVoice, Script, replying
from tests.realtime.sockets import BETA, calling

pytestmark = pytest.mark.anyio


def heard(**fields):
    return {"audio": {"input": fields}}


async def test_nested_fields_merge():
    detection = {"type": "server_vad", "silence_duration_ms": 700, "create_response": False}
    async with calling(instructions="Be brief.", **heard(turn_detection=detection)) as caller:
        await caller.update(audio={"output": {"voice": "marin"}})
        session = await caller.update(**heard(turn_detection={"threshold": 0.7}))
    shown = session["audio"]["input"]["turn_detection"]
    assert shown.items() >= (detection | {"threshold": 0.7}).items()
    assert (session["instructions"], session["audio"]["output"]["voice"]) == ("Be brief.", "marin")


async def test_null_turns_off_what_can_be_off_and_restores_the_rest():
    async with calling(None, GA, BETA, speed=2) as caller:
        off = {"turn_detection": None, "input_audio_transcription": None}
        session = await caller.update(speed=None, **off)
        assert session.items() >= (off | {"speed": 1}).items()
        await caller.speak("hello")
        await caller.send("input_audio_buffer.commit")
        assert (await caller.reply())["status"] == "completed"
    assert not caller.seen(TRANSCRIBED) and len(caller.seen(DONE)) == 1


async def test_an_invalid_update_changes_nothing_and_names_its_field():
    invalid = [
        (
            heard(turn_detection={"threshold": 7}),
            "input.turn_detection.threshold",
            "unsupported_turn_detection",
        ),
        ({"pronunciations": {"SQL": ""}}, "pronunciations", "bad_event"),
        (heard(turn_detection={"type": "psychic"}), "type", "unsupported_turn_detection"),
        (heard(format={"type": "audio/opus"}), "format", "unsupported_audio_format"),
        (
            heard(format={"type": "audio/pcm", "rate": 100}),
            "format.rate",
            "unsupported_audio_format",
        ),
        (heard(transcription={"language": "klingon"}), "language", "bad_event"),
        ({"audio": "loud"}, "audio", "bad_event"),
        ({"tools": [{"type": "psychic", "name": "x"}]}, "tools", "bad_event"),
        ({"output_modalities": ["video"]}, "modalities", "bad_event"),
        ({"turn_taking": {"lead": 1}}, "lead", "bad_event"),
        ({"idle_timeout_s": "inf"}, "idle_timeout_s", "bad_event"),
        ({"ref_audio": "data:audio/wav;base64,AAAA"}, "ref_audio", "bad_audio"),
    ]
    script = Script()
    async with calling(script, instructions="Old.") as caller:
        before = await caller.update()
        for patch, field, code in invalid:
            session = {"instructions": "New.", **patch}
            error = await caller.refusal("session.update", session=session, event_id=field)
            assert (error["code"], error["event_id"]) == (code, field) and field in error["param"]
        assert await caller.update() == before
        await caller.reply()
    assert script.llm.requests[0].instructions == "Old."


async def test_without_create_response_a_broken_llm_is_never_asked():
    script = replying([RuntimeError("down")])
    async with calling(script, **heard(turn_detection={"create_response": False})) as caller:
        await caller.speak("what time is it")
        await caller.until(TRANSCRIBED)
        await caller.caught_up()
    assert not script.llm.requests and not caller.seen("response.created")


async def test_duplex_settings_are_shown_as_they_are_in_force():
    wanted = {
        "sample_rate_hz": 48_000,
        "overlap_policy": "barge_in_on_speech",
        "playback_commit_policy": "ack_only",
        "idle_timeout_s": 60,
    }
    async with calling(None, DUPLEX) as caller:
        assert caller.events[0]["session"]["sample_rate_hz"] == 16_000
        assert (await caller.update(**wanted)).items() >= wanted.items()


async def test_with_auto_response_null_turn_detection_leaves_it_to_the_model():
    session = {"turn_detection": None, "extra_body": {"auto_response": True}}
    async with calling(None, DUPLEX, **session) as caller:
        await caller.speak("what time is it")
        assert (await caller.until(DONE))["response"]["status"] == "completed"


async def test_pronunciations_merge_and_reach_the_voice(monkeypatch):
    asked = []
    speak = LevelVoice.speak

    def spy(voice, text, options, due=None):
        asked.append(options.pronunciations)
        return speak(voice, text, options, due)

    monkeypatch.setattr(LevelVoice, "speak", spy)
    async with calling(pronunciations={"SQL": "sequel", "GIF": "jif"}) as caller:
        session = await caller.update(pronunciations={"GIF": None, "Nguyen": "win"})
        await caller.send("response.create")
        await caller.reply()
    assert session["pronunciations"] == {"SQL": "sequel", "Nguyen": "win"}
    assert asked[-1] == (("SQL", "sequel"), ("Nguyen", "win"))


async def test_an_mcp_tool_is_left_out_with_a_warning_and_the_rest_of_the_update_holds():
    tools = [{"type": "mcp", "server_label": "x"}, {"type": "function", "name": "look"}]
    async with calling() as caller:
        session = await caller.update(instructions="New.", tools=tools)
    assert (session["instructions"], session["tools"]) == ("New.", tools[1:])
    assert "MCP" in session["warnings"][0]


async def test_the_log_names_each_ignored_field_once_in_a_call(caplog):
    fields = {"tracing": "auto", "truncation": "auto", "parallel_tool_calls": False, "prompt": None}
    fields |= heard(noise_reduction={"strength": 0}, transcription={"delay": "low"})
    async with calling() as caller:
        for _ in range(2):
            assert "warnings" not in await caller.update(**fields)
            await caller.reply(include=[])
    names = ("tracing", "truncation", "parallel_tool_calls", "strength", "delay", "include")
    assert [caplog.text.count(f"{name}' has no effect") for name in names] == [1] * 6
    assert "prompt" not in caplog.text
    assert [event["rate_limits"] for event in caller.seen("rate_limits.updated")] == [[], []]


@pytest.mark.parametrize("route", ["translations", "translations/client_secrets"])
async def test_a_route_of_openais_that_is_not_served_says_so(route):
    async with calling() as caller:
        answer = await caller.server.http("POST", f"/v1/realtime/{route}")
    assert (answer.status_code, answer.json()["error"]["code"]) == (404, "unsupported_route")
