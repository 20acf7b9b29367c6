"""--llm-url against llama.cpp's server, with a template as strict as Mistral's."""

import shutil
import socket
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall
from antiphon.engine.llm.remote import open_endpoints
from antiphon.engine.llm.remote.model import RemoteModel
from antiphon.engine.settings import EngineSettings
from tests.e2e.stock.gguf_model import write_gguf
from tests.e2e.stock.test_chat_server import answers
from tests.engine.llm.chats import dialogue, reply

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH"),
    pytest.mark.slow,
]

STRICT_TEMPLATE = """\
{%- set turn = namespace(next='user') -%}
{%- for m in messages -%}
  {%- if m.role == 'system' and not loop.first -%}
    {{ raise_exception('The system message must come first') }}
  {%- elif m.role in ('user', 'assistant') and not m.tool_calls -%}
    {%- if m.role != turn.next -%}{{ raise_exception('Roles must alternate') }}{%- endif -%}
    {%- set turn.next = 'assistant' if m.role == 'user' else 'user' -%}
  {%- endif -%}
  {{- '<|im_start|>' + m.role + '\\n' + (m.content or '') -}}
  {%- if loop.first and tools -%}{{- '\\n' + (tools | tojson) -}}{%- endif -%}
  {%- for call in m.tool_calls or [] -%}
    {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' -}}
    {{- (call.function.arguments | tojson) + '}\\n</tool_call>' -}}
  {%- endfor -%}
  {{- '<|im_end|>\\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<|im_start|>assistant\\n' -}}{%- endif -%}"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    files = ["*.json", "model.safetensors", "merges.txt"]
    checkpoint = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)
    write_gguf(Path(checkpoint), folder / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "--model", folder / "model.gguf", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--ctx-size", "512", "--parallel", "1", "--threads", "1"]
    command += ["--jinja", "--chat-template", STRICT_TEMPLATE]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        while not answers(f"http://127.0.0.1:{port}/health"):
            assert process.poll() is None, (folder / "log").read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


@pytest.fixture
async def chat(url):
    async with open_endpoints(EngineSettings(llm_url=url, stage_timeout_s=120)) as endpoints:
        yield RemoteModel(endpoints, 8192, None, temperature=0).open()


async def test_a_call_goes_on_after_a_greeting_and_a_system_note(chat):
    request = ChatRequest("Be brief.", max_tokens=16)
    greeting, _ = await reply(chat, request)
    question = Message("user", "What is the capital of France?")
    history = (Message("assistant", greeting), Message("system", "Be polite."), question)
    assert "Paris" in (await reply(chat, replace(request, messages=history)))[0]


async def test_a_history_too_long_for_the_server_is_trimmed(chat):
    turns = [f"This is turn number {number}." for number in range(100)]
    request = ChatRequest("", dialogue(*turns, "What is the capital of France?"), max_tokens=16)
    text, usage = await reply(chat, request)
    assert text and usage.input_tokens < 512


async def test_a_call_and_its_result_are_accepted_in_the_history(chat):
    # So small a model never writes a call itself, even when one is required.
    call = ToolCall("call_with_a_long_id", "lamp", "{}")
    told = (Message("assistant", "", (call,)), Message("tool", "Done.", call_id=call.call_id))
    history = (*dialogue("Lamp on."), *told, Message("user", "What is the capital of France?"))
    request = ChatRequest("Be brief.", history, (Tool("lamp", "", {}),), "none", max_tokens=16)
    assert "Paris" in (await reply(chat, request))[0]
