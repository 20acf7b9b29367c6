"""Gathers what `on_call_end` is told of a call. docs/recording.md describes the format."""

import json
import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import anyio
import anyio.to_thread

from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Command
from antiphon.engine.session.history.items import new_id
from antiphon.realtime.agents.outbox import Outbox
from antiphon.realtime.calls.notes import AgentTookCall
from antiphon.realtime.recording.entries import entry_for, without_cards
from antiphon.realtime.recording.format import Entry

log = logging.getLogger(__name__)

FORMAT = "antiphon-report"
VERSION = 1
_KEPT = ("caller", "agent", "message", "cut", "tool_call", "tool_result", "transfer", "failure")
_MOST_CHARACTERS = 4_000_000
_CALLER_FIELDS = ("from", "to", "carrier", "carrier_call_id")


class Reporter:
    """An observer. When the call ends, each receiver of an agent that took part gets one report."""

    def __init__(self, outboxes: Mapping[str, Outbox], mask_cards: bool, call_id: str) -> None:
        self._outboxes = outboxes
        self._mask_cards = mask_cards
        self._call_id = call_id
        self._started_at = datetime.now(UTC)
        self._began = anyio.current_time()
        self._receivers: dict[str, Outbox] = {}
        self._entries: list[Entry] = []
        self._size = 0

    def on_command(self, command: Command) -> None:
        pass

    def on_output(self, output: outputs.Output) -> None:
        if isinstance(output, AgentTookCall) and (outbox := self._outboxes.get(output.key)):
            self._receivers.setdefault(outbox.url, outbox)
        entry = entry_for(output)
        if entry and entry["type"] in _KEPT and self._size <= _MOST_CHARACTERS:
            self._size += len(str(entry))
            self._entries.append(entry | {"at_s": self._elapsed_s()})

    async def finish(self, reason: str) -> None:
        if not self._receivers:
            return
        report_id = new_id("report")
        head = {
            "format": FORMAT,
            "version": VERSION,
            "id": report_id,
            "call_id": self._call_id,
            "started_at": self._started_at.isoformat(timespec="milliseconds"),
            "duration_s": self._elapsed_s(),
            "outcome": reason,
            "truncated": self._size > _MOST_CHARACTERS,
        }

        def body() -> bytes:
            entries = list(map(without_cards, self._entries)) if self._mask_cards else self._entries
            return json.dumps(head | summary(entries)).encode()

        # A server that is stopping still leaves the report for its next start.
        with anyio.CancelScope(shield=True):
            written = await anyio.to_thread.run_sync(body)
            for outbox in self._receivers.values():
                try:
                    await outbox.add(report_id, written)
                except OSError as error:
                    log.error("the call's report cannot be stored, and is lost: %s", error.strerror)

    def _elapsed_s(self) -> float:
        return round(anyio.current_time() - self._began, 3)


def summary(entries: list[Entry]) -> dict[str, Any]:
    def of(kind: str) -> list[Entry]:
        return [entry for entry in entries if entry["type"] == kind]

    caller = next(reversed(of("caller")), {})
    heard = {cut["item_id"]: cut["text"] for cut in of("cut")}
    results = {result["call_id"]: result["output"] for result in of("tool_result")}
    return {name: caller.get(name) for name in _CALLER_FIELDS} | {
        "outbound": caller.get("outbound", False),
        "agents": [agent["name"] for agent in of("agent")],
        "transcript": [
            {"at_s": each["at_s"], "role": each["role"], "text": text}
            for each in of("message")
            if (text := str(heard.get(each["item_id"], each["text"])).strip())
        ],
        "tool_calls": [
            {name: each[name] for name in ("at_s", "name", "arguments")}
            | {"output": results.get(each["call_id"])}
            for each in of("tool_call")
        ],
        "transfers": [{name: each[name] for name in ("to", "outcome")} for each in of("transfer")],
        "failures": [each["stage"] for each in of("failure")],
    }
