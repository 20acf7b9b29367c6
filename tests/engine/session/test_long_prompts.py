"""Reading a long prompt takes many seconds of the one lane, and must not hold up speech."""

from dataclasses import dataclass

import anyio
import pytest

from antiphon.engine.compute.load import current_share
from antiphon.engine.compute.priority import Priority, stepped_back, urgency_of
from antiphon.engine.errors import InvalidInput
from tests.doubles.caller import AUDIO, DONE, calling, serving
from tests.doubles.stages import COUNT, LevelVoice, Script, ScriptedLlm
from tests.doubles.virtual_time import on_virtual_time

LONG = "Be kind. " * 200
SPEECH = f"{COUNT} {COUNT}"


class Lane:
    """The compute pool's rule on virtual time: the most urgent job goes next, and an answer that
    has taken much work steps back."""

    def __init__(self):
        self._waiting, self._busy = [], False

    async def work(self, seconds, due):
        share, urgency, now = current_share.get(), urgency_of(due), anyio.current_time()
        is_answer = urgency.priority is Priority.ANSWER
        rank = stepped_back(now) if is_answer and share.long_answer else urgency
        self._waiting.append(job := (rank, now, id(due)))
        try:
            # The wait comes first, as in the pool, so that a chain's next job can arrive.
            await anyio.sleep(0.004)
            while self._busy or min(self._waiting) != job:
                await anyio.sleep(0.004)
        finally:
            self._waiting.remove(job)
        self._busy = True
        try:
            await anyio.sleep(seconds)
        finally:
            self._busy = False
            share.used(seconds, urgency.priority >= Priority.SPARE, is_answer)


@dataclass
class SlowReader(ScriptedLlm):
    lane: Lane = None
    pieces_read: int = 0

    async def prepare(self, request, due):
        while request.instructions == LONG and self.pieces_read < 40:
            await self.lane.work(0.2, due)
            self.pieces_read += 1

    async def generate(self, request, due):
        await self.prepare(request, due)
        async for part in super().generate(request, due):
            yield part


@dataclass
class LaneVoice(LevelVoice):
    lane: Lane = None

    async def speak(self, text, options, due=None):
        async for chunk in super().speak(text, options):
            await self.lane.work(0.04, due)
            yield chunk


def sharing_a_lane():
    lane = Lane()
    return Script(SlowReader(lane=lane), voice=LaneVoice(word_s=0, lane=lane))


@on_virtual_time
async def test_a_greeting_plays_without_a_gap_while_the_prompt_is_read():
    script = sharing_a_lane()
    async with (
        serving(script) as server,
        server.call(microphone=False, instructions=LONG) as caller,
    ):
        await caller.request("response.create", DONE, response={"say": SPEECH})
    assert caller.seen(AUDIO)[0]["at"] < 0.3 and caller.gaps() == []
    assert script.llm.pieces_read == 40


@pytest.mark.parametrize("asks_at_once", [False, True])
@on_virtual_time
async def test_one_callers_long_prompt_leaves_no_gap_in_anothers_reply(asks_at_once):
    async with serving(sharing_a_lane()) as server, server.call(microphone=False) as listener:
        await listener.request("response.create", AUDIO, response={"say": SPEECH})
        await anyio.sleep(1)
        async with server.call(microphone=False, instructions=LONG) as newcomer:
            if asks_at_once:
                await newcomer.request("response.create", DONE)
            await listener.until(DONE)
    assert listener.gaps() == []


@pytest.mark.parametrize(
    "update", [{"instructions": LONG}, {"tools": [{"name": "look", "description": LONG}]}]
)
@on_virtual_time
async def test_a_prompt_that_cannot_fit_is_refused_at_the_update_and_changes_nothing(update):
    class SmallContext(ScriptedLlm):
        def check_fits(self, request):
            text = request.instructions + "".join(tool.description for tool in request.tools)
            if len(text.split()) > 100:
                raise InvalidInput("the prompt is too long: 100 tokens fit")

    script = Script(SmallContext())
    async with calling(script, instructions="Be brief.") as caller:
        error = await caller.refusal("session.update", session=update)
        await caller.request("response.create", DONE)
    assert "100 tokens fit" in error["message"] and error["param"] == "session.instructions"
    assert (script.llm.requests[0].instructions, script.llm.requests[0].tools) == ("Be brief.", ())
