import pytest

from antiphon.engine.compute import at_once
from antiphon.engine.errors import InvalidInput, StageError
from antiphon.engine.llm.base import ChatRequest, Tool
from antiphon.engine.llm.embedded.model import EmbeddedModel
from tests.doubles.virtual_time import InlineCompute
from tests.engine.llm.chats import RecitingRuntime, dialogue, reply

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
        before = runtime.tokens_computed
        text, _ = await reply(chat, ChatRequest(RULES, dialogue(*said)))
        said.append(text)
        assert text == "Fine." and runtime.tokens_computed - before < 20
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


LONG_RULES = "Answer every caller kindly and ask for their name. " * 30


def model_on(template, context=2048):
    runtime = RecitingRuntime(template, context=context)
    return EmbeddedModel(runtime, template, InlineCompute(), adapted=True), runtime


async def cached_share(model, instructions, tools=()):
    """Of a new call's first prompt, how much did not have to be read."""
    chat = model.open()
    runtime = model._runtime
    before = runtime.tokens_computed
    _, usage = await reply(chat, ChatRequest(instructions, dialogue("Hi."), tools))
    share = 1 - (runtime.tokens_computed - before) / usage.input_tokens
    await chat.prepare(ChatRequest(instructions, dialogue("Hi.", "Fine."), tools), at_once)
    return share


async def test_instructions_are_read_once_for_all_calls_that_have_the_very_same(template):
    model, runtime = model_on(template)
    assert await cached_share(model, LONG_RULES) <= 0
    assert await cached_share(model, LONG_RULES) > 0.9
    assert runtime.prompts[0] == runtime.prompts[-1]
    assert await cached_share(model, LONG_RULES + "The code is 1.") <= 0
    assert await cached_share(model, LONG_RULES, (Tool("clock", "", {}),)) <= 0


async def test_the_least_recently_used_instructions_make_room(template):
    model, _ = model_on(template, context=1500)
    for number in (1, 2, 3, 1, 4):
        await cached_share(model, f"{number}. {LONG_RULES}")
    assert await cached_share(model, f"1. {LONG_RULES}") > 0.9
    assert await cached_share(model, f"2. {LONG_RULES}") <= 0


async def test_long_instructions_still_leave_recent_turns_in_the_prompt(template):
    model, runtime = model_on(template, context=1024)
    chat, said = model.open(), []
    for turn in range(60):
        await chat.prepare(ChatRequest(LONG_RULES, dialogue(*said)), at_once)
        said.append(f"This is turn {turn}.")
        said.append((await reply(chat, ChatRequest(LONG_RULES, dialogue(*said))))[0])
        assert f"turn {max(0, turn - 5)}." in runtime.prompts[-1]


def test_instructions_that_cannot_fit_are_refused_ahead_with_the_sizes(template):
    model, _ = model_on(template, context=1024)
    model.check_fits(ChatRequest(LONG_RULES))
    with pytest.raises(InvalidInput, match=r"take 9\d\d tokens.*at most 716 of the model's 1024"):
        model.check_fits(ChatRequest(LONG_RULES * 3))
