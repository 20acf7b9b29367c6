import asyncio
from dataclasses import replace

import numpy as np
import pytest

from antiphon.engine.compute import ComputePool, at_once
from antiphon.engine.compute.interruption import Interrupted, Interruption, current_interruption
from antiphon.engine.compute.load import Load, current_share
from antiphon.engine.llm.base import ChatRequest
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.embedded.runtime import Piece
from antiphon.engine.llm.embedded.speculation import carried_on, next_tokens
from tests.engine.llm.chats import dialogue, reply

pytestmark = pytest.mark.anyio

INSTRUCTIONS = "You take orders at a bakery."
ORDER = ChatRequest(INSTRUCTIONS, dialogue("I'd like two large rye loaves, sliced."), max_tokens=12)
SO_FAR = replace(ORDER, messages=dialogue("I'd like two large rye loaves"))


@pytest.mark.parametrize(
    ("prompt", "written", "opening", "speculative"),
    [
        ([1, 2, 3], [], [7, 8, 9], [7, 8, 9]),
        ([1, 2, 3], [7], [7, 8, 9], [8, 9]),
        ([1, 2, 3], [6, 8], [7, 8, 9, 10], [9, 10]),
        ([1, 2, 3], [], [], []),
        ([1, 2, 3], [4], [], []),
        ([1, 2, 3, 4, 5, 6], [2], [], [3, 4, 5]),
        ([1, 2, 3, 9, 2, 4], [1, 2], [], [3, 9, 2, 4, 1]),
        ([1, 2, *[0] * 100], [1], [], []),
        ([1, 2, 3, *[0] * 100], [1, 2], [], [3, 0, 0, 0, 0]),
    ],
)
def test_a_guess_follows_the_draft_or_else_the_best_match(prompt, written, opening, speculative):
    assert next_tokens(prompt, written, opening) == speculative


def test_a_draft_that_ran_out_of_words_to_repeat_goes_on_with_the_new_ones():
    heard, prompt = [1, 2, 3], [0, 1, 2, 3, 4, 5]
    assert carried_on([8, 2, 3, 9], heard, prompt) == [8, 2, 3, 4, 5]
    assert carried_on([8, 1, 2, 9], heard, prompt) == [8, 1, 2, 9]


class Plain:
    """The real weights, with no way to check a guess."""

    slots, can_speculate = 1, False

    def __init__(self, runtime):
        self.context, self.new_state = runtime.context, runtime.new_state
        self.copy, self.forward = runtime.copy, runtime.forward


class Counting(Plain):
    can_speculate = True

    def __init__(self, runtime):
        super().__init__(runtime)
        self.forward = self._counted
        self.slots, self._runtime, self.passes = runtime.slots, runtime, []

    def _counted(self, pieces):
        self.passes.append(len(pieces))
        return self._runtime.forward(pieces)


@pytest.fixture(scope="module")
def model_on():
    # A patient lane, so that which steps share a pass does not depend on the machine's speed.
    pool = ComputePool(follow_up_s=0.2)
    yield lambda runtime, template: EmbeddedModel(runtime, template, pool, piece=100, adapted=True)
    pool.close()


@pytest.fixture(scope="module")
async def unspeculated(runtime, template, model_on):
    return (await reply(model_on(Plain(runtime), template).open(), ORDER))[0]


async def test_a_reply_drafted_while_the_caller_talks_is_the_same_in_fewer_passes(
    runtime, template, unspeculated, model_on
):
    chat = model_on(counting := Counting(runtime), template).open()
    await chat.prepare(SO_FAR, at_once)
    counting.passes.clear()
    await chat.completeness(ORDER, at_once)
    assert counting.passes == [2]
    text, usage = await reply(chat, ORDER)
    assert text == unspeculated and len(counting.passes) <= usage.output_tokens * 0.6


async def test_a_busy_server_drafts_nothing_ahead(runtime, template, model_on):
    load = Load(call_cost=1)
    current_share.set(load.join())
    other = load.join()
    chat = model_on(counting := Counting(runtime), template).open()
    await chat.prepare(SO_FAR, at_once)
    load.leave(other)
    counting.passes.clear()
    await chat.prepare(SO_FAR, at_once)
    current_share.set(None)
    assert len(counting.passes) > 1


async def test_calls_share_passes_and_each_gets_what_it_would_alone(
    runtime, template, unspeculated, model_on
):
    model = model_on(counting := Counting(runtime), template)
    other = replace(ORDER, messages=dialogue("What is the capital of Italy?"))
    (order, _), (capital, _) = await asyncio.gather(
        *(reply(model.open(), r) for r in (ORDER, other))
    )
    assert order == unspeculated and "Rome" in capital and counting.passes.count(2) >= 3


def test_pieces_of_any_length_give_in_one_pass_what_they_give_alone(runtime):
    texts = [list(range(100 * size, 101 * size)) for size in (9, 2, 5, 3)]
    starts = (0, 0, 4, 0)

    def pieces():
        states = [runtime.new_state() for _ in texts]
        runtime.forward([Piece(states[2], 0, texts[2][:4])])
        return [Piece(s, at, t[at:], 1) for s, at, t in zip(states, starts, texts, strict=True)]

    alone = [runtime.forward([piece])[0][0].logits for piece in pieces()]
    together = [rows[0].logits for rows in runtime.forward(pieces())]
    np.testing.assert_allclose(together, alone, atol=1e-3)


def test_a_pass_stops_when_it_is_interrupted(runtime):
    class OnceRunning(Interruption):
        """Presses the button just after the job has made sure that it was not pressed."""

        asked = 0

        def __init__(self):
            self.stop = None

        @property
        def requested(self):
            self.stop()
            self.asked += 1
            return self.asked > 1

    token = current_interruption.set(OnceRunning())
    with pytest.raises(Interrupted):
        runtime.forward([Piece(runtime.new_state(), 0, [1, 2, 3])])
    current_interruption.reset(token)
