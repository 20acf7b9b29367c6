"""What an agent needs of `DuplexClient`, against the real server with scripted stages."""

import asyncio

import anyio
import numpy as np
import pytest

from antiphon.clients import ClientError, DuplexClient, Tool, VirtualSpeaker, paced_chunks
from antiphon.engine.llm import base
from tests.doubles.stages import COUNT, Script, replying, tones
from tests.realtime.sockets import eventually, serving

pytestmark = pytest.mark.anyio

LOOK = base.ToolCall("a", "look", "{}")


def agent(server, handler=None, timeout_s=None, **options):
    tools = [Tool("look", "", {}, handler, timeout_s)] if handler else []
    return DuplexClient(f"ws://127.0.0.1:{server.port}", tools=tools, **options)


async def test_an_agent_greets_and_a_tool_hangs_up_once_the_goodbye_has_played():
    async def end_call(call):
        call.hang_up("Bye now.")

    script, speaker = replying([LOOK], "Unwanted."), VirtualSpeaker()
    async with (
        serving(script) as server,
        agent(server, end_call, speaker=speaker, greeting="Hello.") as client,
    ):
        microphone = asyncio.create_task(client.stream(paced_chunks(np.zeros(960_000, "f"))))
        await (await anext(client.responses())).wait()
        await client.ask("That is all.")
        await client.wait_closed()
        *_, goodbye = [response async for response in client.responses()]
        assert (goodbye.transcript, speaker.played_ms(goodbye.id)) == ("Bye now.", 600)
        await asyncio.wait_for(microphone, 20)
    assert len(script.llm.requests) == 1


async def test_a_tool_can_ask_for_no_reply():
    async def note(call):
        call.reply = False
        return "noted"

    script = replying([LOOK], "Next.")
    async with serving(script) as server, agent(server, note) as client:
        await client.ask("Note this.")
        await eventually(lambda: client.history[-1]["type"] == "function_call_output")
        await anyio.sleep(0.3)
    assert len(script.llm.requests) == 1


async def test_a_holding_phrase_does_not_pass_for_the_reply_to_a_result():
    async def look(call):
        if call.arguments:
            call.reply = False
            await eventually(lambda: any(each.done for each in spoken[1:]))
        return "fine"

    spoken = []
    script = replying([LOOK, base.ToolCall("b", "look", '{"slow": 1}')], "Sunny.")
    async with serving(script) as server, agent(server, look, holding_phrase="Wait.") as client:
        await client.ask("Look.")
        with anyio.fail_after(10):
            while len(spoken) < 3:
                spoken.append(await anext(client.responses()))
        await spoken[-1].wait()
    assert [each.transcript for each in spoken] == ["", "Wait.", "Sunny."]


async def test_cancelling_stops_a_preamble_that_plays_on_after_its_response():
    async def look(call):
        await asyncio.sleep(600)

    speaker = VirtualSpeaker()
    async with (
        serving(replying([COUNT, LOOK])) as server,
        agent(server, look, speaker=speaker) as client,
    ):
        await (await client.ask("Look.")).wait()
        assert speaker.playing
        await client.cancel()
        assert not speaker.playing


@pytest.mark.parametrize(
    ("limit", "told"), [({"timeout_s": 0.1}, "TimeoutError"), ({"tool_timeout_s": 0.1}, "in time")]
)
async def test_a_hung_tool_gets_one_reply_and_does_not_block_the_next_tool(limit, told):
    calls = []

    async def hangs_once(call):
        calls.append(call)
        await asyncio.sleep(600 if len(calls) == 1 else 0)
        return "fine"

    script = replying([LOOK], "Sorry.", [base.ToolCall("b", "look", "{}")], "Done.")
    async with serving(script) as server, agent(server, hangs_once, **limit) as client:
        await client.ask("Look.")
        await eventually(lambda: "Sorry." in str(client.history))
        assert told in script.llm.prompt()[-1][1]
        await client.update(tool_timeout_s=30)
        await client.ask("Again.")
        await eventually(lambda: "Done." in str(client.history))
    assert len(script.llm.requests) == 4


async def test_a_typed_turn_leaves_a_side_response_running():
    async with serving(replying([0.5, "A summary."], "Hi.")) as server, agent(server) as client:
        summary = await client.respond(conversation="none", output_modalities=["text"])
        await client.ask("Hello?")
        assert (await summary.wait(), summary.transcript) == ("completed", "A summary.")


@pytest.mark.parametrize(
    ("settings", "meant"),
    [
        ({"system_prompt": "Be brief."}, "instructions"),
        ({"instruction": "Be brief."}, "instructions"),
        ({"turn_detection": {"silence_duration": 300}}, "turn_detection.silence_duration_ms"),
        ({"timeout": 5}, "timeout_s"),
    ],
)
async def test_a_misspelt_setting_gets_a_warning_that_names_the_right_one(settings, meant, caplog):
    async with serving(Script()) as server, agent(server, **settings):
        pass
    warnings = [r.getMessage() for r in caplog.records if r.name.startswith("antiphon.clients")]
    assert f"did you mean {meant!r}?" in warnings[0]


async def test_correct_settings_and_the_servers_own_session_object_get_no_warning():
    async with serving(Script()) as server, agent(server, voice="alloy", tracing="auto") as client:
        assert "warnings" not in client.session
        await client.update(**client.session)
        assert "warnings" not in client.session


@pytest.mark.parametrize("voice", ["nobody", "marin"])
async def test_an_unknown_voice_is_reported_and_not_echoed(real_server, voice, caplog):
    async with DuplexClient(real_server.ws_url, voice=voice) as client:
        assert await (await client.say("Hi.")).wait() == "completed"
    unknown = voice == "nobody"
    assert (client.session["voice"] != voice) is unknown
    assert ("'nobody' is not loaded" in caplog.text) is unknown


@pytest.mark.parametrize("sound", ["* *", "um", "mm-hm"])
async def test_a_result_is_spoken_though_the_caller_made_a_sound_while_its_tool_ran(sound):
    async def look(call):
        await client.send_audio(np.pad(tones(sound), (8000, 48_000)))
        await call.interrupted.wait()
        return "fine"

    script = replying([LOOK], "Sunny.")
    async with serving(script) as server, agent(server, look) as client:
        await client.ask("Look.")
        await eventually(
            lambda: any(
                ("tool", "fine") in script.llm.prompt(i) for i in range(len(script.llm.requests))
            )
        )
        await eventually(lambda: "Sunny." in str(client.history))


async def test_a_result_that_the_server_refuses_is_reported_to_the_model_at_once():
    async def look(call):
        return "x" * 100_000

    script = replying([LOOK], "Sorry.")
    async with serving(script) as server, agent(server, look) as client:
        await client.ask("Look.")
        await eventually(lambda: "Sorry." in str(client.history))
    assert "could not be passed on" in script.llm.prompt()[-1][1]


async def test_an_update_takes_tools_and_runs_their_handlers():
    async def look(call):
        return "fine"

    script = replying([LOOK], "Sunny.")
    async with serving(script) as server, agent(server) as client:
        await client.update(tools=[Tool("look", "", {}, look)])
        await client.ask("Look.")
        await eventually(lambda: "Sunny." in str(client.history))
    assert script.llm.prompt()[-1] == ("tool", "fine")


@pytest.mark.parametrize("value", [b"x", {1}, object(), np.float32(1), float("nan")])
async def test_a_value_that_json_cannot_hold_is_a_client_error(value):
    async with serving() as server, agent(server) as client:
        for attempt in (client.update, client.respond, lambda **s: agent(server, **s).__aenter__()):
            with pytest.raises(ClientError, match="cannot be sent"):
                await attempt(speed=value)
        await client.update(speed=2)
