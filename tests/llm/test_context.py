import pytest

from antiphon.engine.compute import at_once
from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ChatRequest
from antiphon.engine.llm.embedded.model import EmbeddedModel
from tests.doubles.virtual_time import InlineCompute
from tests.llm.chats import RecitingRuntime, dialogue, reply

pytestmark = pytest.mark.anyio

RULES = "Always be kind."


def chat_on(template, **options):
    runtime = RecitingRuntime(template, **options)
    return EmbeddedModel(runtime, template, InlineCompute()).open(), runtime


async def test_old_turns_go_and_instructions_stay_and_no_reply_waits_for_it(template):
    (chat, runtime), said = chat_on(template), []
    for turn in range(200):
        await chat.prepare(ChatRequest(RULES, dialogue(*said)), at_once)
        said.append(f"This is turn {turn}.")
        before = runtime.tokens_read
        text, _ = await reply(chat, ChatRequest(RULES, dialogue(*said)))
        said.append(text)
        assert text == "Fine." and runtime.tokens_read - before < 20
        prompt = runtime.prompts[-1]
        assert (
            RULES in prompt and f"turn {turn}." in prompt and f"turn {max(0, turn - 1)}." in prompt
        )
    assert "turn 150." not in prompt


async def test_it_fits_even_with_no_time_to_prepare(template):
    chat, runtime = chat_on(template)
    said = [f"This is turn {turn}." for turn in range(201)]
    assert (await reply(chat, ChatRequest(RULES, dialogue(*said))))[0] == "Fine."
    assert RULES in runtime.prompts[-1] and "turn 200." in runtime.prompts[-1]


async def test_an_oversized_message_keeps_its_start_and_its_end(template):
    chat, runtime = chat_on(template)
    await reply(chat, ChatRequest(RULES, dialogue("Opening " + "and so on " * 3000 + "closing.")))
    assert all(part in runtime.prompts[-1] for part in (RULES, "Opening", "closing."))


async def test_a_huge_history_is_never_tokenized_whole(template, monkeypatch):
    sizes, encode = [], template.encode
    monkeypatch.setattr(template, "encode", lambda text: sizes.append(len(text)) or encode(text))
    await reply(chat_on(template)[0], ChatRequest(RULES, dialogue(*["word " * 12_000] * 7)))
    assert max(sizes) < 2000


async def test_instructions_that_cannot_fit_are_named_as_the_cause(template):
    chat, _ = chat_on(template)
    with pytest.raises(StageError, match=r"instructions.*llm_context"):
        await reply(chat, ChatRequest(RULES * 100, dialogue("Hi.")))
    assert (await reply(chat, ChatRequest(RULES, dialogue("Hi."))))[0] == "Fine."


async def test_a_reply_cut_to_what_was_heard_is_cut_in_the_cache_too(template):
    chat, runtime = chat_on(template, text="One two three four.")
    await reply(chat, ChatRequest(RULES, dialogue("Count.")))
    await reply(chat, ChatRequest(RULES, dialogue("Count.", "One two", "Where were you?")))
    assert "One two<|im_end|>" in runtime.prompts[-1] and "three" not in runtime.prompts[-1]


async def test_characters_split_across_tokens_arrive_whole(template):
    chat, _ = chat_on(template, text="Café 東京 🙂.")
    assert (await reply(chat, ChatRequest(RULES, dialogue("Hi."))))[0] == "Café 東京 🙂."
