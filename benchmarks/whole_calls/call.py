"""Places one call: the business's agent at one end, and the simulated caller at the other."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from antiphon.clients import ClientError, DuplexClient, Tool, ToolCall
from antiphon.clients.evaluation.call import Line, SimulatedCall, place_call
from antiphon.clients.evaluation.clips import voice_clips
from antiphon.clients.evaluation.script import Turn
from antiphon.clients.evaluation.scripted_call import _observe, _play, _Played, _wait_for_agent
from benchmarks.whole_calls.caller import GOODBYE, MOST_TURNS, Caller, Say
from benchmarks.whole_calls.cases import Case
from benchmarks.whole_calls.judge import Made, acts, judge


@dataclass(frozen=True)
class Result:
    outcome: str
    reason: str
    transcript: list[str]


class WholeCall:
    def __init__(self, case: Case, line: Line) -> None:
        self._case, self._line, self._caller = case, line, Caller(case)
        self._made: list[Made] = []
        self._transcript: list[str] = []
        self._agreed = False

    async def place(self) -> Result:
        business = self._case.business
        agent = partial(
            DuplexClient,
            instructions=business.instructions,
            greeting=business.greeting,
            tools=[self._tool(name, entry) for name, entry in business.tools.items()],
        )
        broke = ""
        try:
            async with place_call(self._line, agent) as call:
                await self._converse(call)
        except ClientError as error:
            # What was done before the call broke still counts.
            broke = f"the call broke: {error}"
        outcome, reason = judge(self._case, self._made, self._caller.declined)
        return Result(outcome, "; ".join(filter(None, (reason, broke))), self._transcript)

    async def _converse(self, call: SimulatedCall) -> None:
        await self._listen(call, _Played(0, 0, False))
        reply = ""
        for _ in range(MOST_TURNS):
            reply = await self._turn(call, self._caller.answer(reply))
            if acts(self._case, self._made) or self._caller.declined:
                # One more turn, in which a repeated action would show.
                await self._turn(call, Say(GOODBYE))
                return

    async def _turn(self, call: SimulatedCall, say: Say) -> str:
        clips = await voice_clips(self._line.url, [say.text]) if self._case.spoken else []
        self._transcript.append(f"caller: {say.text}")
        self._agreed = say.agrees
        if clips:
            played = await _play(call, Turn(), clips[0], None)
        else:
            played = _Played(call.now(), call.now(), False)
            await call.client.ask(say.text)
        return await self._listen(call, played)

    async def _listen(self, call: SimulatedCall, played: _Played) -> str:
        await _wait_for_agent(call, Turn(), played)
        observed = _observe(call.record(), played, math.inf)
        if observed.transcript:
            self._transcript.append(f" heard: {observed.transcript}")
        self._transcript += [f"  tool: {each.name} {each.arguments}" for each in observed.calls]
        self._transcript += [f" error: {failure}" for failure in observed.failures]
        self._transcript.append(f" agent: {observed.said}")
        return observed.said

    def _tool(self, name: str, entry: dict[str, Any]) -> Tool:
        async def handler(call: ToolCall) -> object:
            self._made.append(Made(name, call.arguments, self._agreed))
            return entry["result"]

        schema = {
            "type": "object",
            "properties": entry.get("properties", {}),
            "required": entry.get("required", []),
        }
        return Tool(
            name, entry["description"], schema, handler, confirm=entry.get("confirm", False)
        )
