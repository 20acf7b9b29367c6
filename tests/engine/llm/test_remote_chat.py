import json

import anyio
import httpx
import pytest

from antiphon.engine.compute import at_once
from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall, Usage
from antiphon.engine.llm.remote.endpoint import Endpoint
from antiphon.engine.llm.remote.model import RemoteModel
from antiphon.engine.runtime.http import service_client
from tests.engine.llm.chats import dialogue, reply
from tests.engine.llm.endpoints import Scripted, calling, client_of, event, saying

pytestmark = pytest.mark.anyio

HELLO = ChatRequest("Be brief.", dialogue("Hello."), (Tool("clock", "", {}),))


def chat_of(*events, status=200, context=8192):
    server = Scripted(lambda _: httpx.Response(status, text="".join(events)))
    return server.chat(context=context), server.bodies


async def test_text_calls_and_usage_are_put_together_from_their_pieces():
    chat, _ = chat_of(
        ": keep-alive\n\n",
        *(event(content=piece) for piece in ("<thi", "nk>Hm.</think>\n", "One", " moment.")),
        event(tool_calls=[{"index": 0, "function": {"name": "clock", "arguments": '{"zone":'}}]),
        event("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ' "UTC"}'}}]),
        'data: {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}\n\n',
        "data: [DONE]\n\n",
    )
    text, call, usage = await reply(chat, HELLO)
    assert (text, call.name, call.arguments) == ("One moment.", "clock", '{"zone": "UTC"}')
    assert usage == Usage(7, 3)


async def test_the_request_pairs_calls_with_their_results():
    server = Scripted(lambda _: calling("clock"))
    chat, bodies = server.chat(), server.bodies
    called = Message("assistant", "", (ToolCall("c1", "clock", "{}"),))
    history = (*dialogue("Time?"), called, Message("tool", "Noon", call_id="c1"))
    await reply(chat, ChatRequest("Be brief.", history, (Tool("clock", "", {}),), "clock"))
    system, _, assistant, result = bodies[0]["messages"]
    assert system == {"role": "system", "content": "Be brief."}
    assert assistant["tool_calls"][0]["id"] == result["tool_call_id"]
    assert assistant["tool_calls"][0]["function"] == {"name": "clock", "arguments": "{}"}


async def test_a_long_history_loses_its_oldest_turns():
    chat, bodies = chat_of(event("stop", content="Hi."), context=256)
    await reply(chat, ChatRequest("Be brief.", dialogue(*(f"Turn {n}." for n in range(201)))))
    texts = [message["content"] for message in bodies[0]["messages"]]
    assert texts[0] == "Be brief." and texts[-1] == "Turn 200." and len(texts) < 30


@pytest.mark.parametrize(
    ("events", "status", "cause"),
    [
        (['{"error": {"message": "bad key sk-secret"}}'], 401, "the key was refused"),
        ([event(content="Half a")], 200, "ended before the reply"),
        (["data: <html>\n\n"], 200, "no chat completion"),
        (['data: {"error": {"message": "sk-secret"}}\n\n'], 200, "error in mid-reply"),
    ],
)
async def test_a_failure_names_its_cause_and_no_secret(events, status, cause):
    with pytest.raises(StageError, match=cause) as failure:
        await reply(chat_of(*events, status=status)[0], HELLO)
    assert "sk-secret" not in str(failure.value)


async def test_giving_up_on_a_reply_closes_its_stream():
    closed = anyio.Event()

    class Endless(httpx.AsyncByteStream):
        async def __aiter__(self):
            while True:
                yield event(content="la ").encode()

        async def aclose(self):
            closed.set()

    client = client_of(lambda _: httpx.Response(200, stream=Endless()))
    parts = RemoteModel([Endpoint(client, "m")], 8192, None).open().generate(HELLO, at_once)
    await anext(parts)
    assert not closed.is_set()
    await parts.aclose()
    assert closed.is_set()


async def test_the_model_is_found_if_the_endpoint_serves_only_one():
    asked = []

    def listing(*names):
        def handle(request):
            if request.method == "GET":
                return httpx.Response(200, json={"data": [{"id": n} for n in names]})
            asked.append(json.loads(request.content)["model"])
            return saying("OK")

        return Endpoint(client_of(handle), None)

    await listing("only").start()
    assert asked == ["only"]
    with pytest.raises(SetupError, match=r"--llm-model.*'a', 'b'"):
        await listing("a", "b").start()


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
async def test_the_url_may_be_given_in_any_usual_form(path):
    async with service_client("--llm", f"http://chat.test{path}", None, 1) as client:
        assert client.base_url == "http://chat.test/v1/"


async def test_a_query_in_the_url_follows_the_route():
    url = "http://chat.test/deployments/x/chat/completions?api-version=1"
    async with service_client("--llm", url, None, 1) as client:
        assert client.build_request("POST", "chat/completions").url == url
