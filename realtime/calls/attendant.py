"""Does for a served agent what a client program does for its own: greets, and runs the tools.

It uses the same commands as a client, so the session's checks, confirmations, holding phrase and
record apply unchanged. It stands between the call and its peer, so that a client neither sees a
tool's result nor can supply one.
"""

import json
import logging
import math
import traceback
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol

import anyio

from antiphon.engine.config import SessionConfig
from antiphon.engine.forms.schemas import fits, inlined
from antiphon.engine.llm.base import Message
from antiphon.engine.session import commands, outputs
from antiphon.engine.session.commands import Cause, Command, Refused
from antiphon.engine.session.history.items import Item, new_id
from antiphon.engine.stages import Stages
from antiphon.realtime.calls import notes
from antiphon.realtime.calls.peer import EndReason
from antiphon.realtime.calls.secret_entry import SecretEntry, without_secret
from antiphon.realtime.calls.served import (
    Goodbye,
    HandOff,
    Press,
    Secret,
    ServedAgent,
    ServerTool,
    ToolFailure,
    ToolResult,
    Transfer,
)
from antiphon.realtime.calls.telephone import Telephone
from antiphon.realtime.errors import WireError
from antiphon.realtime.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_GREET_AFTER_S = 0.3
"""Time for a client to choose its audio format, replay a history, or greet in its own words."""
_POLL_S = 0.1
_LONGEST_RESULT = 8_000
_MOST_MESSAGES = 100
_NO_TELEPHONE = '{"error": "this call is not on a telephone line"}'


class Seat(Protocol):
    """Holds the settings that are in force on a call."""

    def config(self) -> SessionConfig: ...

    async def hand_to(self, key: str) -> ServedAgent: ...


class Attended(Protocol):
    """The part of `Call` that an attendant uses."""

    stages: Stages
    metrics: Metrics
    end_reason: EndReason | None
    telephone: Telephone | None

    @property
    def busy(self) -> bool: ...

    async def submit_own(self, command: Command) -> None: ...

    def note(self, note: outputs.Report) -> None: ...

    def handling_input(self) -> AbstractContextManager[None]: ...

    async def hang_up_after_playback(self, reason: EndReason, goodbye: str | None) -> None: ...


class Attendant:
    """Owns one call's running tools. It keeps no reference to the call, which is passed in."""

    def __init__(self, agent: ServedAgent, seat: Seat, connected: bool = True) -> None:
        """A call that is not yet `connected` says when it is, by `SetAttached`."""
        self._agent = agent
        self._seat = seat
        self._line_open = anyio.Event()
        if connected:
            self._line_open.set()
        self._said: dict[str, Message] = {}
        self._open_responses: set[str] = set()
        self._own_ids: set[str] = set()
        """The item ids and call ids of the server's tool calls, and the ids of their results."""
        self._tool_calls, self._new_tool_calls = anyio.create_memory_object_stream[
            tuple[Item, ServerTool]
        ](math.inf)
        self._thinking = anyio.CancelScope()
        self._asking = anyio.Lock()
        self._entry: SecretEntry | None = None

    @property
    def takes_secret(self) -> bool:
        return self._entry is not None

    @asynccontextmanager
    async def attending(self, call: Attended) -> AsyncIterator[None]:
        async def start_tools() -> None:
            async for made, tool in self._new_tool_calls:
                tasks.start_soon(self._answer, call, made, tool)

        call.note(notes.AgentTookCall(self._agent.key, self._agent.name))
        with self._tool_calls, self._new_tool_calls:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._greet, call)
                tasks.start_soon(start_tools)
                yield
                tasks.cancel_scope.cancel()

    # Between the call and its peer.

    async def screen(self, command: Command) -> Command | None:
        """What the session and the record get of a client's command. Raises Refused."""
        match command:
            case commands.SetAttached(attached=True):
                self._line_open.set()
            case commands.AddItem(item) if item.call_id in self._own_ids:
                raise Refused(Cause.UNKNOWN_TOOL_CALL, "the server runs that tool itself")
            case commands.GetItem(item_id) | commands.DeleteItem(item_id):
                self._refuse_own(item_id)
            case commands.AddItem(item):
                self._refuse_if_locked(item)
            case commands.Respond(context=context) if context:
                for entry in context:
                    if isinstance(entry, str):
                        self._refuse_own(entry)
                    else:
                        self._refuse_if_locked(entry)
        return await self._entry.divert(command) if self._entry else command

    def _refuse_own(self, item_id: str) -> None:
        if item_id in self._own_ids:
            raise Refused(Cause.UNKNOWN_ITEM, "that item belongs to a tool that the server runs")

    def _refuse_if_locked(self, item: Item) -> None:
        if self._agent.locked and item.kind not in ("user", "assistant"):
            raise Refused(Cause.INVALID, "this agent is locked, and takes no notes or tool results")

    def on_output(self, output: outputs.Output) -> outputs.Output | None:
        """Returns what the peer is to be told of it."""
        match output:
            case outputs.ResponseStarted(response_id):
                self._open_responses.add(response_id)
            case outputs.ResponseDone(response_id):
                self._open_responses.discard(response_id)
            case outputs.OutputStarted(item) if item.name in self._agent.tools:
                self._own_ids |= {item.id, item.call_id}
                return None
            case outputs.OutputDone(item) if item.id in self._own_ids:
                # A response outside the conversation has no history for a result to enter.
                if not output.in_history:
                    return None
                self._tool_calls.send_nowait((item, self._agent.tools[item.name]))
                return notes.ServerToolCalled(item, output.response_id)
            case outputs.ItemAdded(item) if item.call_id in self._own_ids:
                self._own_ids.add(item.id)
                return None
            case outputs.ItemDone(item) if item.id in self._own_ids:
                return notes.ServerToolAnswered(item.call_id)
            case outputs.ItemDone(item) | outputs.OutputDone(item) | outputs.ItemTruncated(item):
                self._remember(item)
        return output

    def _remember(self, item: Item) -> None:
        if item.kind in ("user", "assistant") and (item.text or item.id in self._said):
            self._said[item.id] = Message(item.kind, item.text)
            if len(self._said) > _MOST_MESSAGES:
                del self._said[next(iter(self._said))]

    # The agent's own work.

    async def _greet(self, call: Attended) -> None:
        if not (greeting := self._agent.greeting):
            return
        await self._line_open.wait()
        await anyio.sleep(_GREET_AFTER_S)
        # A sound on the line may prove to be words, which get an answer in place of the greeting.
        while call.busy:
            await anyio.sleep(_POLL_S)
        if not self._said:
            with call.handling_input(), suppress(Refused):
                await call.submit_own(commands.Respond(say=greeting))

    async def _answer(self, call: Attended, made: Item, tool: ServerTool) -> None:
        async def add_result(text: str, respond: bool) -> None:
            item = Item(new_id("item"), "result", text[:_LONGEST_RESULT], call_id=made.call_id)
            if call.end_reason:
                call.note(outputs.ItemDone(item, None))
            else:
                await call.submit_own(commands.AddItem(item, None, None, respond, False))

        with call.handling_input():
            match await self._result(call, made, tool):
                case str(text):
                    await add_result(text, respond=True)
                case None:
                    await add_result('{"status": "replaced by a later request"}', respond=False)
                case Goodbye(text):
                    await add_result("The call has ended.", respond=False)
                    await call.hang_up_after_playback("client_close", text)
                case Transfer(to, say, apology) if telephone := call.telephone:
                    await add_result("The call is being put through.", respond=False)
                    await self._say(call, commands.Respond(say=say, interruptible=False))
                    # The caller has been told of a failure, and the record has it.
                    with suppress(WireError):
                        await telephone.transfer(to, apology)
                case Transfer(apology=apology):
                    await add_result(_NO_TELEPHONE, respond=False)
                    await self._say(call, commands.Respond(say=apology))
                case Press(keys) if call.telephone:
                    await call.telephone.press(keys)
                    await add_result("The keys have been pressed.", respond=False)
                case Press():
                    await add_result(_NO_TELEPHONE, respond=True)
                case HandOff(key):
                    agent = self._agent = await self._seat.hand_to(key)
                    call.note(notes.AgentTookCall(agent.key, agent.name))
                    await call.submit_own(commands.Configure(self._seat.config()))
                    await add_result("You now have the call.", respond=not agent.greeting)
                    if agent.greeting:
                        await self._say(call, commands.Respond(say=agent.greeting))
        if tool.secret:
            await self._restore(call)

    async def _result(self, call: Attended, made: Item, tool: ServerTool) -> ToolResult | None:
        """None if a later request has taken this one's place."""
        result = None
        # A booking must not be left half made, so a tool finishes even if the caller hangs up.
        scope = anyio.CancelScope(shield=True)
        if made.name == self._agent.thinker:
            self._thinking.cancel()
            scope = self._thinking = anyio.CancelScope()
        # The limit is the operator's. A client's own only says how long its session waits.
        usual_s = call.stages.settings.tool_timeout_s
        timeout_s = tool.timeout_s or self._agent.settings.get("tool_timeout_s") or usual_s
        extend_every_s = max(_POLL_S, (self._seat.config().tool_timeout_s or usual_s) / 2)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_keep_waiting, call, made.call_id, extend_every_s)
            try:
                arguments = _arguments(made, tool)
                secret = ""
                if tool.secret:
                    secret = await self._take_secret(call, tool.secret)
                    arguments[tool.secret.argument] = secret
                    tasks.start_soon(self._restore, call, self._seat.config().holding_after_s)
                with scope, anyio.fail_after(timeout_s):
                    result = await tool.run(arguments, tuple(self._said.values()))
                if secret and isinstance(result, str):
                    result = without_secret(result, secret)
            except Exception as error:
                result = _failure(call, made.name, error)
            tasks.cancel_scope.cancel()
        return result

    async def _take_secret(self, call: Attended, secret: Secret) -> str:
        async def ask(words: str) -> None:
            await self._say(call, commands.Respond(say=words, interruptible=False))
            while self._open_responses:
                await anyio.sleep(_POLL_S)

        async with self._asking:
            entry = self._entry = SecretEntry(secret)
            try:
                # The holding phrase would be said over the caller's digits.
                quiet = replace(self._seat.config(), holding_phrase="")
                await call.submit_own(commands.Configure(quiet))
                digits = await entry.take(call.stages, quiet, ask)
            finally:
                self._entry = None
        if not digits:
            raise ToolFailure(f"the caller did not give the {secret.argument}")
        return digits

    async def _restore(self, call: Attended, after_s: float = 0) -> None:
        """Brings the holding phrase back. Any sooner, it would be said even for a quick tool."""
        await anyio.sleep(after_s)
        if not (self._entry or call.end_reason):
            with call.handling_input():
                await call.submit_own(commands.Configure(self._seat.config()))

    async def _say(self, call: Attended, request: commands.Respond) -> None:
        while self._open_responses:
            await anyio.sleep(_POLL_S)
        # It is refused if the call is ending.
        with suppress(Refused):
            await call.submit_own(request)


async def _keep_waiting(call: Attended, tool_call_id: str, every_s: float) -> None:
    """A tool's own limit may be longer than the session's, and a secret takes time to enter."""
    while True:
        await anyio.sleep(every_s)
        with call.handling_input():
            await call.submit_own(commands.ExtendWait(tool_call_id))


def _arguments(made: Item, tool: ServerTool) -> dict[str, Any]:
    """An endpoint's calls come unchecked, and no program of the client's is there to check them."""
    with suppress(ValueError):
        arguments = json.loads(made.text or "{}")
        (schema,) = inlined([tool.declaration.for_engine().parameters])
        if isinstance(arguments, dict) and fits(arguments, schema):
            return arguments
    raise ToolFailure("the arguments do not fit the tool's parameters")


def _failure(call: Attended, name: str, error: Exception) -> str:
    """Another error's own message may hold a key or the caller's words, so nobody is given it."""
    place = ""
    if isinstance(error, ToolFailure):
        message = str(error)
    elif isinstance(error, TimeoutError):
        message = "the tool did not answer in time"
    else:
        message = f"the tool failed with {type(error).__name__}"
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f" at {frame.filename}, line {frame.lineno}"
    log.warning("%s: %s%s", name, message, place)
    call.metrics.errors.labels("tool").inc()
    return json.dumps({"error": message})
