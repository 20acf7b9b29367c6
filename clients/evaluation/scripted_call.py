"""Plays the caller's part of a script against an agent, and observes each turn."""

import asyncio
import math
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from pathlib import Path

import numpy as np

from antiphon.clients.audio import OUTPUT_RATE, read_audio
from antiphon.clients.duplex import DuplexClient
from antiphon.clients.errors import ClientError
from antiphon.clients.evaluation.call import Agent, Line, SimulatedCall, place_call
from antiphon.clients.evaluation.clips import Clip, voice_clips
from antiphon.clients.evaluation.expectations import Observed, ToolCallMade, misses
from antiphon.clients.evaluation.record import CallRecord
from antiphon.clients.evaluation.script import Script, StubTool, Turn
from antiphon.clients.events import CALLER_TRANSCRIPT, Event, declined_because
from antiphon.clients.tools import Tool, ToolCall

_CALLED = ("response.function_call_arguments.done", "server_tool.called")
# An agent that has been quiet for this long, with no work in hand, has finished its turn.
_SETTLED_S = 0.6
_NO_REPLY_S = 3.0
_LONGEST_TURN_S = 600


@dataclass(frozen=True)
class TurnResult:
    turn: Turn
    observed: Observed
    misses: tuple[str, ...]


@dataclass(frozen=True)
class _Played:
    start_s: float
    end_s: float
    """When the caller's sound ended."""
    over_a_reply: bool


async def run_script(
    script: Script, folder: Path, line: Line, agent: Agent | None = None
) -> tuple[list[TurnResult], CallRecord]:
    """`folder` is where the script's recordings are. Without `agent`, the script makes one."""
    line = replace(line, settings={**script.session, **line.settings})
    for name in line.settings:
        if name in signature(DuplexClient).parameters:
            raise ClientError(f"{name} is not a session setting here; see docs/agents.md")
    clips = [await _clip(turn, folder, line) for turn in script.turn]
    if agent is None:
        tools = [_stub(name, tool) for name, tool in script.tools.items()]
        agent = partial(DuplexClient, tools=tools, greeting=script.greeting, **line.settings)
        line = replace(line, settings={})
    played: list[_Played] = []
    async with place_call(line, agent) as call:
        for index, (turn, clip) in enumerate(zip(script.turn, clips, strict=True)):
            if call.seen("session.closed"):
                break
            played.append(await _play(call, turn, clip, played[-1] if played else None))
            following = script.turn[index + 1 : index + 2]
            if not (following and following[0].interrupt):
                await _wait_for_agent(call, turn, played[-1])
        record = call.record()
    ends = [each.start_s for each in played[1:]] + [math.inf]
    sessions = [event["session"] for event in record.of("session.updated")]
    tool_names = {tool["name"] for session in sessions for tool in session.get("tools") or ()}
    results = [
        _judge(turn, each, _observe(record, each, until_s), tool_names)
        for turn, each, until_s in zip(script.turn, played, ends, strict=False)
    ]
    unplayed = script.turn[len(played) :]
    return results + [TurnResult(t, Observed(), ("the call had ended",)) for t in unplayed], record


def _judge(turn: Turn, played: _Played, observed: Observed, tool_names: set[str]) -> TurnResult:
    found = list(misses(turn.expect, observed))
    # A misspelt name is never called, and so would always pass.
    for name in turn.expect.not_called:
        if name not in tool_names:
            found.append(f"not_called names {name!r}, but the agent has no such tool")
    if turn.interrupt and not played.over_a_reply:
        found.append("no reply was playing to interrupt")
    return TurnResult(turn, observed, tuple(found))


async def _clip(turn: Turn, folder: Path, line: Line) -> Clip | None:
    if turn.play:
        return Clip.of(turn.play, read_audio(folder / turn.play, OUTPUT_RATE))
    return (await voice_clips(line.url, [turn.say], line.api_key))[0] if turn.say else None


def _stub(name: str, tool: StubTool) -> Tool:
    async def handler(_: ToolCall) -> str:
        await asyncio.sleep(tool.takes_s)
        return tool.result

    fields = {key: {"type": "string", "description": text} for key, text in tool.arguments.items()}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return Tool(name, tool.description, schema, handler)


async def _play(
    call: SimulatedCall, turn: Turn, clip: Clip | None, previous: _Played | None
) -> _Played:
    if clip is None:
        start_s = call.now() if previous else 0.0
        return _Played(start_s, start_s, False)
    if turn.interrupt:
        await call.sleep_until(previous.end_s if previous else 0.0)
        await call.wait_for(lambda: call.speaker.playing, call.line.patience_s)
    utterance = call.speak(clip, max(0.0, turn.after_s - clip.start_s))
    await call.sleep_until(utterance.start_s)
    over_a_reply = call.speaker.playing or call.has_open_response
    await call.sleep_until(utterance.end_s)
    return _Played(utterance.start_s, utterance.end_s, over_a_reply)


async def _wait_for_agent(call: SimulatedCall, turn: Turn, played: _Played) -> None:
    """Returns when the agent has finished, or has been silent for longer than the patience."""
    busy_at_s = call.now()
    heard_at_s = call.now()
    while call.now() < played.end_s + _LONGEST_TURN_S:
        await asyncio.sleep(0.05)
        now = call.now()
        if call.speaker.playing:
            heard_at_s = now
        elif call.seen("session.closed") or now - heard_at_s > call.line.patience_s:
            return
        if call.speaker.playing or _is_working(call):
            busy_at_s = now
        since = [event for event in call.events if event["at_s"] >= played.end_s]
        answered = any(e["type"] == "response.created" or declined_because(e) for e in since)
        waited = not turn.expect.reply and now > played.end_s + _NO_REPLY_S
        if (answered or waited) and now - busy_at_s >= _SETTLED_S:
            return


def _is_working(call: SimulatedCall) -> bool:
    """Whether a response, a tool or one of the caller's turns is in progress."""
    items = [event["item"] for event in call.seen("conversation.item.created")]
    answered = {item["call_id"] for item in items if item["type"] == "function_call_output"}
    in_turn = False
    for event in call.events:
        kind = event["type"].removeprefix("input_audio_buffer.")
        if kind in ("speech_started", "committed"):
            in_turn = True
        elif kind in ("speech_stopped", "response.created") or declined_because(event):
            in_turn = False
    answered |= {event["call_id"] for event in call.seen("server_tool.done")}
    tool_pending = any(e["type"] in _CALLED and e["call_id"] not in answered for e in call.events)
    return in_turn or tool_pending or call.has_open_response


def _observe(record: CallRecord, played: _Played, until_s: float) -> Observed:
    def during(kind: str) -> list[Event]:
        return [event for event in record.of(kind) if played.start_s <= event["at_s"] < until_s]

    # A response belongs to the turn in which it began, whenever it ended.
    replies = [event["response"]["id"] for event in during("response.created")]
    done = [e["response"] for e in record.of("response.done") if e["response"]["id"] in replies]
    errors = [(response["status_details"] or {}).get("error") for response in done]
    errors += [e["error"] for e in during(CALLER_TRANSCRIPT.replace("completed", "failed"))]
    errors += [event["error"] for event in during("error")]
    audible = np.concatenate([[], *(record.audible[reply] for reply in replies)])
    gaps = np.diff(audible[audible >= played.end_s], prepend=played.end_s)
    return Observed(
        transcript=" ".join(event["transcript"] for event in during(CALLER_TRANSCRIPT)),
        said=" ".join(filter(None, (_heard(record, reply) for reply in replies))),
        calls=tuple(
            ToolCallMade(event["name"], event["arguments"])
            for event in record.events
            if event["type"] in _CALLED and event["response_id"] in replies
        ),
        failures=tuple(error["message"] for error in errors if error),
        interrupted=any(event["action"] == "barge_in" for event in during("overlap.decision")),
        hung_up=bool(during("session.closed")),
        longest_silence_s=float(gaps.max()) if len(gaps) else None,
    )


def _heard(record: CallRecord, response_id: str) -> str:
    item_id = f"item_{response_id}"
    cuts = [e for e in record.of("conversation.item.truncated") if e["item_id"] == item_id]
    if cuts:
        return str(cuts[-1]["transcript"]).strip()
    deltas = record.of("response.audio_transcript.delta") + record.of("response.text.delta")
    return "".join(e["delta"] for e in deltas if e["response_id"] == response_id).strip()
