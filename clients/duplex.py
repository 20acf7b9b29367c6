"""`DuplexClient`: one call to an Antiphon server."""

import asyncio
import logging
import math
from collections.abc import AsyncIterable, AsyncIterator, Coroutine, Iterable
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from inspect import signature
from typing import Any, Self
from urllib.parse import quote
from weakref import WeakSet

import numpy as np

from antiphon.clients.audio import INPUT_RATE, OUTPUT_RATE, Samples, to_base64
from antiphon.clients.connection import Connection, is_hang_up
from antiphon.clients.errors import AudioError, ClientError, ConnectionFailed, ServerError
from antiphon.clients.events import RECONNECTED, Event, new_id, server_error, stops_playback
from antiphon.clients.history import History, Item, message
from antiphon.clients.inbox import Inbox
from antiphon.clients.requests import Requests
from antiphon.clients.response import Response
from antiphon.clients.server import DEFAULT_URL, post
from antiphon.clients.speaker import Speaker
from antiphon.clients.terminal import printable
from antiphon.clients.tools import Tool, Toolbox, ToolCall

log = logging.getLogger(__name__)

_ACK_PERIOD_S = 0.2
_GOODBYE_S = 3
_LONGEST_TRANSFER_S = 400
_RESPONSES_KEPT = 32
_EVENTS_KEPT = 10_000
_LONGEST_APPEND_S = 10
_REFUSED_RESULT = '{"error": "the tool ran, but its result could not be passed on"}'


class DuplexClient:
    """An async context manager. One task reads the socket and owns all the state.

    Further keyword arguments are session settings, such as `instructions` and `voice`. With a
    `speaker`, replies are played, stopped on a barge-in and acknowledged as they are heard.

    A dropped socket is resumed for up to `reconnect_s`. If the session is gone, as after a
    restart, `replay_history` opens a new one and gives it the conversation so far.

    With a `call_id` the client attaches to a telephone or WebRTC call in progress. It then neither
    sends nor gets audio, and closing it hangs the call up.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        input_rate: int = INPUT_RATE,
        speaker: Speaker | None = None,
        tools: Iterable[Tool] = (),
        history: Iterable[Item] = (),
        greeting: str | None = None,
        timeout_s: float = 30,
        reconnect_s: float = 30,
        replay_history: bool = True,
        call_id: str | None = None,
        **settings: Any,
    ) -> None:
        self.session: dict[str, Any] = {}
        self._input_rate = input_rate
        self._speaker = speaker
        self._greeting = greeting
        self._post = partial(post, url, api_key=api_key, timeout_s=_LONGEST_TRANSFER_S)
        self._call_id = call_id
        self._hanging_up = False
        self._tool_response_id: str | None = None
        """The latest response, if it called a tool. Its speech may play on after it has ended."""
        _warn_of_misspelt_arguments(settings)
        self._toolbox = Toolbox(tools)
        self._settings = {"sample_rate_hz": input_rate, **settings}
        if self._toolbox.tools:
            self._settings["tools"] = [tool.declaration() for tool in self._toolbox.tools.values()]
        self._history = History()
        for item in history:
            self._history.add({"id": new_id("item"), **item})
        self._connection = Connection(
            url,
            self._setup_events,
            api_key=api_key,
            timeout_s=timeout_s,
            reconnect_s=reconnect_s,
            replay_history=replay_history,
            call_id=call_id,
        )
        self._responses: dict[str, Response] = {}
        self._unread: Inbox[Response] = Inbox(_RESPONSES_KEPT)
        self._listeners: WeakSet[Inbox[Event]] = WeakSet()
        self._requests = Requests(self.send, timeout_s)
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended = asyncio.Event()
        self._failure: Exception | None = None

    async def __aenter__(self) -> Self:
        for event in await self._connection.open():
            self._dispatch(event)
        self._spawn(self._receive())
        self._spawn(self._connection.keep_alive())
        if self._speaker:
            self._spawn(self._acknowledge_while_playing())
        if self._greeting:
            await self.send({"type": "response.create", "response": {"say": self._greeting}})
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_S):
                    await self._connection.leave()
                    if self._connection.attached:
                        await self._ended.wait()
        finally:
            self._end(None)
            others = self._tasks - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await self._connection.close()

    async def hang_up(self, goodbye: str | None = None) -> None:
        """Lets the reply in progress finish, says goodbye, and returns once that has played.

        The caller cannot interrupt the goodbye, and gets no further reply.
        """
        self._hanging_up = True
        if not self._ended.is_set():
            await self._connection.leave(after_playback=True, say=goodbye)
        if self._connection.attached:
            await self._ended.wait()
        await self.close()

    async def transfer(self, target: str) -> None:
        """Lets the reply in progress finish, and puts a telephone caller through, ending the call.

        If that fails, the caller is told and is still there, and this raises `ServerError`.
        """
        await self._steer("refer", target_uri=target)

    async def press_keys(self, keys: str) -> None:
        """Presses keys on a telephone call, as for a menu."""
        await self._steer("keys", keys=keys)

    async def _steer(self, verb: str, **body: str) -> None:
        if self._call_id is None:
            raise ClientError("only a client that has a telephone call's call_id can do that")
        await self._post(f"realtime/calls/{quote(self._call_id, safe='')}/{verb}", body)

    async def wait_closed(self) -> None:
        """Returns when the call has been hung up. Raises `ClientError` if it was lost."""
        await self._ended.wait()
        if self._failure:
            raise self._failure

    # What the server says.

    @property
    def capabilities(self) -> dict[str, Any]:
        return dict(self.session.get("capabilities") or {})

    @property
    def history(self) -> list[Item]:
        """The conversation as it was heard. Another client takes it as `history=`."""
        return self._history.items()

    def responses(self) -> AsyncIterator[Response]:
        """Each reply as it begins, for one reader. Raises `ClientError` if the call is lost."""
        return self._unread

    def events(self) -> AsyncIterator[Event]:
        """Every event from this moment on. Each call returns an iterator of its own."""
        inbox: Inbox[Event] = Inbox(_EVENTS_KEPT)
        self._listeners.add(inbox)
        if self._ended.is_set():
            inbox.close(self._failure)
        return inbox

    # What the caller says.

    async def send_audio(self, samples: Samples) -> None:
        """Mono floats from -1 to 1, at `input_rate`, of any length."""
        samples = np.asarray(samples)
        if samples.ndim != 1 or samples.dtype.kind != "f":
            raise AudioError(f"audio must be mono floats, not {samples.dtype} in {samples.shape}")
        size = _LONGEST_APPEND_S * self._input_rate
        for start in range(0, len(samples), size):
            audio = to_base64(samples[start : start + size])
            await self.send({"type": "input_audio_buffer.append", "audio": audio})

    async def stream(self, chunks: AsyncIterable[Samples]) -> None:
        """Sends a microphone, or any other source, until it ends or the agent hangs up."""
        async for chunk in chunks:
            try:
                await self.send_audio(chunk)
            except ConnectionFailed:
                if self._hanging_up:
                    return
                raise

    async def commit(self, respond: bool = True) -> None:
        """Ends the caller's turn now, without waiting for the server to hear its end."""
        request = {"type": "input_audio_buffer.commit", "response_create": respond}
        await self._requests.make(request, "input_audio_buffer.committed")

    async def ask(self, text: str) -> Response:
        """A typed turn. Like a spoken one, it cuts short a reply that is under way."""
        await self.cancel()
        await self._add_item(message(new_id("item"), "user", text))
        return await self.respond()

    async def say(self, text: str, *, interruptible: bool = True) -> Response:
        """Has the assistant speak exactly this."""
        return await self.respond(say=text, interruptible=interruptible)

    async def respond(self, **options: Any) -> Response:
        """Asks for a reply. The options are those of `response.create`."""
        tag = new_id("aside" if _is_aside(options) else "request")
        options["metadata"] = {**options.get("metadata", {}), "client_request": tag}
        created = await self._requests.make(
            {"type": "response.create", "response": options},
            "response.created",
            lambda event: (event["response"].get("metadata") or {}).get("client_request") == tag,
        )
        return self._responses[created["response"]["id"]]

    async def cancel(self) -> None:
        """Stops the reply that is under way, if there is one."""
        if all(each.done or each.aside for each in self._responses.values()):
            if self._tool_response_id in self._responses:
                request = {
                    "type": "output_audio_buffer.clear",
                    "response_id": self._tool_response_id,
                }
                self._tool_response_id = None
                await self._requests.make(request, "output_audio_buffer.cleared")
            return
        try:
            await self._requests.make({"type": "response.cancel"}, "response.done")
        except ServerError as error:
            if error.code != "response_not_active":
                raise

    async def update(self, **settings: Any) -> None:
        """Changes session settings. If the server refuses one, none changes."""
        handled = self._toolbox.tools
        if isinstance(given := settings.get("tools"), Iterable):
            tools = list(given)
            settings["tools"] = [t.declaration() if isinstance(t, Tool) else t for t in tools]
            # The model may call a new tool the moment that the server has it.
            self._toolbox.tools = handled | {t.name: t for t in tools if isinstance(t, Tool)}
        request = {"type": "session.update", "session": settings}
        try:
            await self._requests.make(request, "session.updated")
        except ClientError:
            self._toolbox.tools = handled
            raise
        self._settings = _merged(self._settings, settings)

    async def acknowledge(self, response: Response, played_ms: int) -> None:
        """Reports how much of a reply was heard. Only for those who play it without `speaker`."""
        if played_ms > response.acknowledged_ms:
            response.acknowledged_ms = played_ms
            ids = {"response_id": response.id, "item_id": response.item_id}
            await self.send({"type": "playback.ack", "played_ms": played_ms, **ids})

    async def send(self, event: Event) -> None:
        """Any client event, as it is. Waits while the client is reconnecting."""
        try:
            await self._connection.send(event)
        except ConnectionFailed as error:
            raise self._failure or error from None

    async def _add_item(self, item: Item, respond: bool = False) -> None:
        await self._requests.make(
            {"type": "conversation.item.create", "item": item, "response_create": respond},
            "conversation.item.created",
            lambda created: created["item"]["id"] == item["id"],
        )

    # The reading task.

    async def _receive(self) -> None:
        try:
            async for event in self._connection.events():
                self._dispatch(event)
            if self._hanging_up:
                await self._let_speaker_finish()
        except Exception as error:  # Whatever it is, those who wait must hear of it.
            self._end(error)
        self._end(None)
        await self._connection.close()

    async def _let_speaker_finish(self) -> None:
        """A device plays a little later than the server reckons."""
        if self._speaker and self._responses:
            last = list(self._responses.values())[-1]
            left_ms = len(last.samples) * 1000 / OUTPUT_RATE - self._speaker.played_ms(last.id)
            await asyncio.sleep(min(left_ms / 1000, _GOODBYE_S))

    def _dispatch(self, event: Event) -> None:
        kind = event["type"]
        if kind in ("session.created", "session.updated", "session.resumed"):
            self.session = event["session"]
            if kind == "session.updated":
                for warning in self.session.get("warnings") or ():
                    log.warning("%s", printable(warning))
        elif is_hang_up(event):
            self._hanging_up = True
        elif kind == RECONNECTED:
            self._reconnected(event["resumed"])
        elif kind == "response.created":
            self._begin_response(event["response"])
        elif kind == "response.function_call_arguments.done":
            self._tool_response_id = event.get("response_id")
            if self._toolbox.tools:
                self._spawn(self._answer_tool_call(event, self._toolbox.begin(event["call_id"])))
        self._history.apply(event)
        self._play(event)
        self._toolbox.apply(event)
        if not self._requests.settle(event) and kind == "error":
            log.warning("the server reported an error: %r", str(server_error(event)))
        for listener in self._listeners:
            listener.put(event)

    def _begin_response(self, created: Event) -> None:
        tag = (created.get("metadata") or {}).get("client_request", "")
        response = Response(created["id"], aside=tag.startswith("aside"))
        if not response.aside:
            self._tool_response_id = None
        self._responses[response.id] = response
        self._unread.put(response)
        for old in list(self._responses)[:-_RESPONSES_KEPT]:
            del self._responses[old]

    def _play(self, event: Event) -> None:
        response_id = (
            event.get("response_id")
            or event.get("response", {}).get("id")
            or (event.get("item_id") or "").removeprefix("item_")
        )
        response = self._responses.get(response_id)
        audio = response.apply(event) if response else None
        if self._speaker and audio is not None:
            self._speaker.play(response_id, audio)
        elif self._speaker and stops_playback(event) and not (response and response.aside):
            self._speaker.stop()

    async def _acknowledge_while_playing(self) -> None:
        while self._speaker:
            await asyncio.sleep(_ACK_PERIOD_S)
            # The end of one reply can still be playing when the next begins.
            for response in list(self._responses.values())[-2:]:
                if self._connection.attached:
                    await self.acknowledge(response, self._speaker.played_ms(response.id))

    async def _answer_tool_call(self, event: Event, tool_call: ToolCall) -> None:
        result = await self._toolbox.run(event, tool_call)
        try:
            await self._add_item(result, tool_call.reply)
        except ServerError as error:
            # The reply to calls that were made together waits for a result of each.
            log.error("the result of %r was refused: %r", event["name"], str(error))
            await self._add_item(result | {"output": _REFUSED_RESULT}, tool_call.reply)
        if tool_call.goodbye is not None:
            await self.hang_up(tool_call.goodbye)

    def _setup_events(self) -> list[Event]:
        self._abandon_responses("the session was lost")
        items = [{"type": "conversation.item.create", "item": item} for item in self.history]
        return [{"type": "session.update", "session": self._settings}, *items]

    def _reconnected(self, resumed: bool) -> None:
        if not resumed:
            self._responses.clear()
        self._spawn(self._requests.repeat_lost())

    def _abandon_responses(self, reason: str) -> None:
        for response in self._responses.values():
            if not response.done:
                response.abandon(reason, response.acknowledged_ms or math.inf)
                self._history.set_text(response.item_id, response.heard)

    def _end(self, failure: Exception | None) -> None:
        if self._ended.is_set():
            return
        self._ended.set()
        self._failure = failure
        reason = failure or ConnectionFailed("the call has ended")
        self._abandon_responses(str(reason))
        self._toolbox.interrupt()
        self._unread.close(failure)
        for listener in self._listeners:
            listener.close(failure)
        self._requests.fail(reason)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            error = None if task.cancelled() else task.exception()
            if error and not (isinstance(error, ClientError) and self._ended.is_set()):
                log.error("background work failed", exc_info=error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)


def _is_aside(options: dict[str, Any]) -> bool:
    modalities = options.get("output_modalities") or options.get("modalities") or ["audio"]
    return options.get("conversation") == "none" and "audio" not in modalities


def _warn_of_misspelt_arguments(settings: dict[str, Any]) -> None:
    """The server checks the session's settings, but knows nothing of the client's own."""
    for name in settings:
        for meant in get_close_matches(name, signature(DuplexClient).parameters, 1, 0.85):
            log.warning("DuplexClient has no argument %r; did you mean %r?", name, meant)


def _merged(settings: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    merged = dict(settings)
    for key, value in patch.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged
