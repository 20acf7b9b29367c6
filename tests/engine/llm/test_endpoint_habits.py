"""What real chat endpoints refuse, ignore or get wrong, and that calls go on all the same."""

import itertools
import json
import time
from contextlib import nullcontext
from dataclasses import replace

import anyio
import click
import httpx
import pytest
from click.testing import CliRunner

from antiphon.cli.options import load_settings, settings_options
from antiphon.engine.compute import at_once
from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.llm import remote
from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall
from antiphon.engine.llm.remote import open_endpoints
from antiphon.engine.llm.remote.model import RemoteModel
from antiphon.engine.settings import EngineSettings
from tests.doubles.virtual_time import on_virtual_time
from tests.engine.llm.chats import dialogue, reply
from tests.engine.llm.endpoints import (
    Scripted,
    calling,
    event,
    in_turn,
    refusing,
    saying,
    streamed,
    strict,
)

pytestmark = pytest.mark.anyio

TOOLS = (Tool("clock", "", {}), Tool("door", "", {}))
HELLO = ChatRequest("Be brief.", dialogue("Hello."), TOOLS, temperature=0.5, max_tokens=9)


def history_of(kinds):
    for number, kind in enumerate(kinds):
        if kind == "call":
            call = ToolCall(f"call_{number:020}", "clock", "{}")
            yield Message("assistant", "", (call,))
            yield Message("tool", f"text{number}", call_id=call.call_id)
        else:
            yield Message(kind, f"text{number}", call_id="lost" if kind == "tool" else None)


@pytest.mark.parametrize("opening", ["", "As I said,"])
async def test_any_order_of_messages_passes_the_strictest_endpoint_and_loses_no_text(opening):
    for length in range(5):
        for kinds in itertools.product(
            ["user", "assistant", "system", "call", "tool"], repeat=length
        ):
            server = Scripted(strict)
            request = ChatRequest("Be brief.", tuple(history_of(kinds)), opening=opening)
            assert (await reply(server.chat(), request))[0].strip() == "Fine."
            (body,) = server.bodies
            assert all(f"text{number}" in json.dumps(body) for number in range(length))


@pytest.mark.parametrize(
    ("field", "refusal"),
    [
        ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("temperature", "Unsupported value: 'temperature' does not support 0.5 with this model."),
        ("chat_template_kwargs", "Unrecognized request argument supplied: chat_template_kwargs"),
        ("stream_options", "Unknown name stream_options"),
        ("temperature", "`temperature` is deprecated for this model."),
        ("temperature", "invalid temperature: only 1 is allowed for this model"),
    ],
)
async def test_a_refused_field_is_dropped_or_renamed_and_that_is_remembered(field, refusal):
    server = Scripted(lambda body: refusing(refusal) if field in body else saying("Hi."))
    for _ in range(2):
        assert (await reply(server.chat(), HELLO))[0] == "Hi."
    first, second, third = server.bodies
    assert field in first and second == third
    assert third["max_completion_tokens" if field == "max_tokens" else "max_tokens"] == 9


async def test_a_change_that_did_not_help_is_forgotten():
    server = Scripted(lambda body: saying("Hi.") if "tools" not in body else refusing("No."))
    with pytest.raises(StageError):
        await reply(server.chat(), HELLO)
    await reply(server.chat(), replace(HELLO, tools=()))
    assert server.bodies[-1]["reasoning_effort"] == "none"


async def test_instructions_move_into_the_first_turn_where_there_is_no_system_role():
    def gemma(body):
        has_system = body["messages"][0]["role"] == "system"
        return refusing("System role not supported") if has_system else saying("Hi.")

    server = Scripted(gemma)
    await reply(server.chat(), HELLO)
    assert server.bodies[-1]["messages"] == [{"role": "user", "content": "Be brief.\n\nHello."}]


async def test_reasoning_is_off_unless_asked_for_and_the_extra_body_wins():
    server = Scripted(lambda _: saying("Hi."), extra_body={"temperature": 2, "top_k": 4})
    await reply(server.chat(), HELLO)
    await reply(server.chat(), replace(HELLO, reasoning_effort="low"))
    plain, asked = server.bodies
    assert (plain["reasoning_effort"], asked["reasoning_effort"]) == ("none", "low")
    assert plain["chat_template_kwargs"] == {"enable_thinking": False}
    assert (plain["temperature"], plain["top_k"]) == (2, 4)


@pytest.mark.parametrize(
    "text", ["<think>Hm. So.</think>\nIt is noon.", "Hm. So.</think>It is noon."]
)
async def test_reasoning_is_never_spoken(text, caplog):
    server = Scripted(lambda _: saying(*text))
    await server.endpoint.start()
    assert (await reply(server.chat(), HELLO))[0] == "It is noon."
    assert ("reasons before it answers" in caplog.text) == text.startswith("Hm")


async def test_content_in_parts_and_a_refusal_are_spoken_as_text():
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Well, "}]
    server = Scripted(lambda _: streamed(event(content=parts), event("stop", refusal="no.")))
    assert (await reply(server.chat(), HELLO))[0] == "Well, no."


def piece(name=None, arguments="", **fields):
    return event(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("clock", '{"a": 1}', index=0, id="x"), piece("door", "{}", index=0, id="y")],
        [piece("clock", '{"a": 1}', index=0), piece("door", "{}", index=0)],
        [piece("clock", id="x"), piece(None, '{"a"'), piece(None, ": 1}"), piece("door", id="y")],
        [piece("clock", index=0), piece("door", index=1), piece(None, '{"a": 1}', index=0)],
        [piece("clock", {"a": 1}, index=0), piece("door", {}, index=1)],
    ],
)
async def test_calls_are_told_apart_however_their_pieces_are_numbered(pieces):
    server = Scripted(lambda _: streamed(*pieces, event("tool_calls")))
    _, *calls, _ = await reply(server.chat(), HELLO)
    assert [(c.name, c.arguments) for c in calls] == [("clock", '{"a": 1}'), ("door", "{}")]


@pytest.mark.parametrize("also_reported", [[], [piece("clock", "{}", index=0)]])
async def test_a_call_written_as_text_is_made_once_and_not_spoken(also_reported):
    written = 'Wait.<tool_call>{"name": "clock", "arguments": {}}</tool_call>'
    events = [*(event(content=letter) for letter in written), *also_reported, event("stop")]
    text, call, _ = await reply(Scripted(lambda _: streamed(*events)).chat(), HELLO)
    assert (text, call.name) == ("Wait.", "clock")


async def test_a_calls_extra_content_goes_back_with_it():
    extra = {"google": {"thought_signature": "abc"}}
    server = Scripted(in_turn(calling("clock", extra_content=extra), saying("Noon.")))
    _, call, _ = await reply(server.chat(), HELLO)
    after = (Message("assistant", "", (call,)), Message("tool", "12", call_id=call.call_id))
    await reply(server.chat(), replace(HELLO, messages=HELLO.messages + after))
    assert server.bodies[1]["messages"][2]["tool_calls"][0]["extra_content"] == extra


async def test_tool_choice_holds_on_an_endpoint_that_ignores_it():
    server = Scripted(lambda _: streamed(event(content="Hi."), piece("clock"), event("stop")))
    text, _usage = await reply(server.chat(), replace(HELLO, tool_choice="none"))
    assert text == "Hi." and "tools" not in server.bodies[0]
    with pytest.raises(StageError, match="required tool call"):
        await reply(server.chat(), replace(HELLO, tool_choice="door"))
    assert [tool["function"]["name"] for tool in server.bodies[1]["tools"]] == ["door"]
    assert server.bodies[1]["tool_choice"] == "required"


@pytest.mark.parametrize("failure", [refusing("Busy", 503), refusing("Slow down", 429), saying()])
async def test_a_passing_failure_is_tried_once_more(failure):
    assert (await reply(Scripted(in_turn(failure, saying("Hi."))).chat(), HELLO))[0] == "Hi."
    broken = Scripted(lambda _: failure)
    with pytest.raises(StageError):
        await reply(broken.chat(), HELLO)
    assert len(broken.bodies) == 2


async def test_a_reply_that_has_begun_is_not_begun_again():
    server = Scripted(lambda _: streamed(event(content="Half a")))
    with pytest.raises(StageError):
        await reply(server.chat(), HELLO)
    assert len(server.bodies) == 1


async def test_the_fallback_answers_and_the_failed_endpoint_is_rested(monkeypatch):
    def refuse_connection(_):
        raise httpx.ConnectError("refused")

    first, second = Scripted(refuse_connection), Scripted(lambda _: saying("Hi."))
    chat = first.chat(second)
    for _ in range(2):
        assert (await reply(chat, HELLO))[0] == "Hi."
    assert len(first.bodies) == 2
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 31)
    await reply(chat, HELLO)
    assert len(first.bodies) == 4


async def test_an_overflow_is_trimmed_and_later_turns_fit_at_once():
    def small(body):
        too_long = len(json.dumps(body["messages"])) > 3000
        return refusing("This model's maximum context length is 900") if too_long else saying("Hi.")

    server = Scripted(small)
    chat = server.chat()
    turns = [f"This is turn number {number} of the call." for number in range(101)]
    await reply(chat, ChatRequest("Be brief.", dialogue(*turns)))
    assert server.bodies[-1]["messages"][-1]["content"] == turns[-1]
    sent = len(server.bodies)
    await reply(chat, ChatRequest("Be brief.", dialogue(*turns, "Hi.", "And now?")))
    assert sent > 1 and len(server.bodies) == sent + 1


async def test_instructions_and_tools_count_toward_the_context():
    server = Scripted(lambda _: saying("Hi."))
    history = dialogue(*["A turn of some length."] * 101)
    for tools in ((), (Tool("clock", "Long. " * 300, {}),)):
        await reply(server.chat(context=2048), ChatRequest("Rule. " * 50, history, tools))
    without, with_tools = (len(body["messages"]) for body in server.bodies)
    assert with_tools < without == 102


async def test_a_result_that_is_cut_says_so():
    server = Scripted(strict)
    called = Message("assistant", "", (ToolCall("c", "clock", "{}"),))
    result = Message("tool", "start " + "data " * 4600 + "end", call_id="c")
    await reply(server.chat(), replace(HELLO, messages=(*HELLO.messages, called, result)))
    sent = server.bodies[0]["messages"][-1]["content"]
    assert sent.startswith("start") and "left out" in sent and sent.endswith("end")


async def test_an_error_gives_the_endpoints_reason_without_keys_or_the_callers_words():
    reason = "Needs --enable-auto-tool-choice. Got 'my card is 4111' from letmein-12345"
    server = Scripted(lambda _: refusing(reason), headers={"x-key": "letmein-12345"})
    with pytest.raises(StageError, match=r"HTTP 400.*--enable-auto-tool-choice") as failure:
        await reply(server.chat(), ChatRequest("", dialogue("my card is 4111")))
    assert "4111" not in str(failure.value) and "letmein" not in str(failure.value)


async def test_a_mistyped_model_stops_the_start_with_the_endpoints_reason():
    server = Scripted(lambda _: refusing('model "m" not found, try pulling it first', 404))
    with pytest.raises(SetupError, match=r"try pulling it first.*--llm-model"):
        await server.endpoint.start()


async def test_an_idle_model_is_woken_by_a_request_that_no_call_can_cancel(monkeypatch):
    server = Scripted(lambda _: saying("OK"))
    await server.endpoint.start()
    model = RemoteModel([server.endpoint], 8192, None)
    model.open()
    await anyio.wait_all_tasks_blocked()
    assert len(server.bodies) == 1
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 300)
    with anyio.CancelScope() as call:
        model.open()
        model.open()
        call.cancel()
    await anyio.wait_all_tasks_blocked()
    assert [body["max_tokens"] for body in server.bodies[1:]] == [1]


def settings_from(*flags):
    @click.command()
    @settings_options(EngineSettings)
    def command(**values):
        return load_settings(EngineSettings, values)

    result = CliRunner().invoke(command, flags, standalone_mode=False, catch_exceptions=False)
    return result.return_value


@pytest.fixture
def network(monkeypatch):
    """The requests that were sent. The host `down.test` refuses them."""
    requests = []

    async def handle(_, request):
        requests.append(request)
        if request.url.host == "down.test":
            raise httpx.ConnectError("refused")
        return saying("OK") if request.method == "POST" else httpx.Response(404)

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", handle)
    return requests


async def test_headers_key_and_extra_body_go_to_the_first_endpoint_alone(network):
    settings = settings_from(
        *("--llm-url", "http://down.test", "--llm-model", "m", "--llm-api-key", "secret"),
        *("--llm-header", "X-One: a, b", "--llm-header", "X-Two:c"),
        *("--llm-extra-body", '{"top_k": 4}', "--llm-fallback-url", "http://up.test"),
    )
    async with open_endpoints(settings):
        first, *_, second = network
    assert (first.headers["x-one"], first.headers["x-two"]) == ("a, b", "c")
    assert first.headers["authorization"] == "Bearer secret" and b"top_k" in first.content
    assert not {"x-one", "authorization"} & set(second.headers) and b"top_k" not in second.content
    assert json.loads(second.content)["model"] == "m"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--llm-header", "no colon"], "Name: value"),
        (["--llm-extra-body", "{top_k: 4}"], "llm_extra_body.*double quotes"),
        (["--llm-extra-body", "[4]"], "llm_extra_body.*dictionary"),
        ([], "cannot reach.*ConnectError.*--llm-url"),
    ],
)
async def test_a_mistake_in_the_settings_is_named(network, flags, cause, monkeypatch):
    monkeypatch.setattr(remote, "LOAD_S", 0)
    with pytest.raises((SetupError, click.ClickException), match=cause):
        async with open_endpoints(settings_from("--llm-url", "http://down.test", *flags)):
            pass


async def test_one_sessions_bad_value_or_stray_tag_changes_nothing_for_the_others():
    def answer(body):
        if body.get("max_tokens", 0) > 100:
            return refusing("max_tokens is too large")
        return saying("Oh</think>Hi.") if len(body["messages"]) == 1 else saying("Hi", " there.")

    server = Scripted(answer)
    await reply(server.chat(), ChatRequest("", dialogue("Say the tag."), max_tokens=9999))
    await reply(server.chat(), HELLO)
    assert await anext(server.chat().generate(HELLO, at_once)) == "Hi"
    assert server.bodies[-1]["max_tokens"] == 9


@pytest.mark.parametrize(("probed", "requests"), [(True, 3), (False, 5)])
async def test_a_refusal_that_names_nothing_is_remembered_once_it_is_sure(probed, requests):
    server = Scripted(
        lambda b: refusing("Bad request") if "reasoning_effort" in b else saying("Hi.")
    )
    if probed:
        await server.endpoint.start()
        server.bodies.clear()
    for _ in range(3):
        assert (await reply(server.chat(), HELLO))[0] == "Hi."
    assert len(server.bodies) == requests and server.bodies[-1] == server.bodies[-2]


async def test_one_stray_refusal_does_not_turn_reasoning_on():
    server = Scripted(in_turn(refusing("Provider returned error"), saying("Hi."), saying("Hi.")))
    for _ in range(2):
        await reply(server.chat(), HELLO)
    assert server.bodies[-1]["reasoning_effort"] == "none"


@pytest.mark.parametrize(
    ("least", "refusal"),
    [
        ("minimal", "Unsupported value: 'reasoning_effort' does not support that"),
        ("low", "Thinking level is not supported for this model"),
        ("low", "Reasoning is mandatory for this endpoint and cannot be disabled"),
        (None, "Unrecognized request argument supplied: reasoning_effort"),
    ],
)
@pytest.mark.parametrize("wanted", [None, "minimal"])
async def test_a_model_gets_the_least_reasoning_that_it_takes(least, refusal, wanted):
    def answer(body):
        return saying("Hi.") if body.get("reasoning_effort") in (least, None) else refusing(refusal)

    server = Scripted(answer)
    await server.endpoint.start()
    server.bodies.clear()
    await reply(server.chat(), replace(HELLO, reasoning_effort=wanted))
    (body,) = server.bodies
    assert body.get("reasoning_effort") == least
    assert body["chat_template_kwargs"] == {"enable_thinking": False}


async def test_reasoning_that_shows_only_in_the_usage_gets_the_warning(caplog):
    usage = 'data: {"usage": {"completion_tokens_details": {"reasoning_tokens": 90}}}\n\n'
    await Scripted(lambda _: streamed(event("stop", content="OK"), usage)).endpoint.start()
    assert "reasons before it answers" in caplog.text


async def test_the_probe_finds_a_refused_temperature_before_any_call():
    refusal = refusing("`temperature` is deprecated for this model.")
    server = Scripted(lambda body: refusal if "temperature" in body else saying("Hi."))
    await server.endpoint.start()
    await reply(server.chat(), HELLO)
    assert ["temperature" in body for body in server.bodies] == [True, False, False]


async def test_reasoning_details_go_back_whole_with_their_call():
    text = {"type": "reasoning.text", "index": 0}
    pieces = [text | {"text": "Let me"}, text | {"text": " look."}, text | {"signature": "s"}]
    sealed = {"type": "reasoning.encrypted", "data": "abc", "id": "x"}
    events = [event(reasoning_details=[each]) for each in (*pieces, sealed)]
    first = streamed(*events, piece("clock", id="x"), event("tool_calls"))
    server = Scripted(in_turn(first, saying("Noon.")))
    _, call, _ = await reply(server.chat(), HELLO)
    after = (Message("assistant", "", (call,)), Message("tool", "12", call_id=call.call_id))
    await reply(server.chat(), replace(HELLO, messages=HELLO.messages + after))
    sent = server.bodies[1]["messages"][2]
    whole = text | {"text": "Let me look.", "signature": "s"}
    assert sent["reasoning_details"] == [whole, sealed | {"id": sent["tool_calls"][0]["id"]}]


async def test_a_gateways_error_gives_the_providers_own_reason():
    refusal = refusing("Provider returned error", metadata={"raw": "a signature is missing"})
    with pytest.raises(StageError, match="a signature is missing"):
        await reply(Scripted(lambda _: refusal).chat(), HELLO)


@pytest.mark.parametrize(
    ("loading", "ready_s", "waited_s"),
    [(503, 200, 200), (None, 200, 200), (None, 999, 300), (500, 999, 0)],
)
@on_virtual_time
async def test_an_endpoint_gets_five_minutes_to_load(loading, ready_s, waited_s):
    began = anyio.current_time()

    def answer(body):
        if anyio.current_time() - began >= ready_s:
            return saying("OK")
        if loading:
            return refusing("Loading model", loading)
        raise httpx.ConnectError("refused")

    with pytest.raises(SetupError, match="cannot reach") if ready_s > 300 else nullcontext():
        await remote._start([Scripted(answer).endpoint])
    assert anyio.current_time() - began == pytest.approx(waited_s, abs=2.1)


@pytest.mark.parametrize(
    ("status", "first", "again"),
    [
        (200, "data: ", "x" * 2**16),
        (400, "", "x" * 2**16),
        (200, event(content="<think>"), event(content="x" * 2**16)),
        (200, "", event(content='{"a":' * 2**14)),
        (200, "", piece("clock", "x" * 2**16, index=0)),
        (200, "", piece("clock", "{}")),
        (200, "", event(reasoning_details=[{"data": "x" * 2**16}])),
        (200, "", "data: " + "[" * 2**16 + "\n"),
    ],
    ids=["line", "error", "reasoning", "markup", "arguments", "calls", "details", "nesting"],
)
async def test_an_endpoint_that_never_stops_is_not_read_to_its_end(status, first, again):
    async def endless():
        yield first.encode()
        for _ in range(200):
            yield again.encode()
        pytest.fail("there was no limit")

    server = Scripted(lambda _: httpx.Response(status, content=endless()))
    with pytest.raises(StageError):
        await reply(server.chat(), HELLO)


async def test_a_call_that_is_reported_is_not_spoken_however_the_text_spells_it():
    events = [event(content="Wait. door(side: left)"), piece("door"), event("stop")]
    text, call, _ = await reply(Scripted(lambda _: streamed(*events)).chat(), HELLO)
    assert (text, call.name) == ("Wait. ", "door")
