"""A long history must not make each new word cost more, nor hold up the event loop."""

import json
import shutil
import threading
from contextlib import closing

import anyio
import pytest

from antiphon.engine.compute import ComputePool, at_once
from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.llm.embedded.context import Prompts
from antiphon.engine.llm.embedded.framing import ToolStyle, framed
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.session.history import conversation
from tests.doubles.caller import calling
from tests.doubles.stages import Script
from tests.doubles.virtual_time import on_virtual_time
from tests.engine.llm.chats import RecitingRuntime, dialogue, reply

AWKWARD = ("Hi  ", "\n\nYes.\n", "a<|im_end|>b", "<|im_", "end|>", " 東京 🙂 ", "'s", "12 ", "x\t")


@pytest.mark.parametrize("flag", [None, "lstrip", "rstrip", "single_word", "normalized"])
@pytest.mark.parametrize("style", ToolStyle)
def test_cached_tokens_are_those_of_the_whole_text(llm_folder, tmp_path, style, flag):
    for path in llm_folder.glob("*"):
        if path.suffix in (".json", ".jinja"):
            shutil.copy(path, tmp_path)
    tokenizer = json.loads((tmp_path / "tokenizer.json").read_bytes())
    for token in tokenizer["added_tokens"] if flag else ():
        token[flag] = True
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    template = ChatTemplate(tmp_path)
    prompts = Prompts(template, style, context=64)
    for count in range(len(AWKWARD) + 1):
        request = ChatRequest("Be kind. ", dialogue(*AWKWARD[:count]), opening=" Well")
        assert prompts.for_reply(request) == template.for_reply(framed(request, style))
        whole = template.for_open_turn(framed(request, style, for_reply=False))
        assert prompts.for_open_turn(request) == whole


@pytest.mark.anyio
async def test_a_turn_tokenizes_only_its_own_words_and_renders_the_history_in_threads(
    template, monkeypatch
):
    said = [f"This is turn {turn}, and it goes on for a while." for turn in range(120)]
    encoded, rendered = [], []
    encode, render = template.encode, template._render

    def counted_render(request, *args, **options):
        if len(request.messages) > 100:
            rendered.append(threading.current_thread())
        return render(request, *args, **options)

    with closing(ComputePool()) as pool:
        runtime = RecitingRuntime(template, context=6144)
        chat = EmbeddedModel(runtime, template, pool, piece=4096).open()
        await chat.prepare(ChatRequest("Be kind.", dialogue(*said)), at_once)
        monkeypatch.setattr(template, "encode", lambda text: encoded.append(text) or encode(text))
        monkeypatch.setattr(template, "_render", counted_render)
        await chat.prepare(ChatRequest("Be kind.", dialogue(*said, "What is")), at_once)
        request = ChatRequest("Be kind.", dialogue(*said, "What is the time?"))
        await chat.completeness(request, at_once)
        _, usage = await reply(chat, request)
    assert usage.input_tokens > 2000
    assert sum(text.count("This is turn") for text in encoded) <= 2
    assert len(rendered) == 4 and threading.current_thread() not in rendered


@pytest.mark.parametrize("length", [20, 1500])
def test_300_system_notes_are_squeezed_in_a_few_measurements(length):
    notes = tuple(Message("system", f"{n} ".ljust(length, "x"), key=str(n)) for n in range(300))
    sizes = []

    def measure(request):
        sizes.append(sum(map(len, window.texts(request))))
        return sizes[-1]

    kept = window.squeezed(ChatRequest("Be kind.", notes), 1000, measure)
    assert len(sizes) <= 10 and sizes[-1] <= 1000
    assert kept.instructions == "Be kind." and kept.messages[-1].text.startswith("299 ")


@on_virtual_time
async def test_a_burst_of_items_does_not_build_the_prompt_for_each(monkeypatch):
    built, build = [], conversation.as_messages
    monkeypatch.setattr(
        conversation, "as_messages", lambda items: built.append(len(items)) or build(items)
    )
    async with calling(Script(), microphone=False) as caller:
        for number in range(100):
            content = [{"type": "input_text", "text": str(number)}]
            item = {"type": "message", "role": "system", "content": content}
            await caller.send("conversation.item.create", item=item)
            await anyio.sleep(0.02)
        await anyio.sleep(1)
    assert len(built) <= 3 and built[-1] == 100
