"""Takes a PIN or a card number from the caller, where nothing else can hear it.

The caller's audio, keys and text go to a second session, which only transcribes and reports to
nobody else. The call's own session, and so its model, clients and recording, get silence.
"""

import math
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import anyio

from antiphon.engine.audio.pcm import encode, silence
from antiphon.engine.config import ReplySettings, SessionConfig, TurnDetection
from antiphon.engine.language.values.digits import spoken_digits
from antiphon.engine.session import commands, outputs
from antiphon.engine.session.commands import Command, Refused
from antiphon.engine.session.handle import Session, open_session
from antiphon.engine.stages import Stages
from antiphon.realtime.calls.served import Secret

_HIDDEN = "****"
_TRIES = 2
_FIRST_DIGIT_S = 15
_NEXT_GROUP_S = 4
"""How long a caller may pause between two groups of digits."""
_LONGEST_TRY_S = 60
_PAUSE_S = 1.5


class SecretEntry:
    def __init__(self, secret: Secret) -> None:
        self._secret = secret
        self._session: Session | None = None
        self._listening = False
        """Not while the question plays, since this session could not cancel its echo."""

    async def take(
        self, stages: Stages, call_config: SessionConfig, ask: Callable[[str], Awaitable[None]]
    ) -> str | None:
        """The digits, or None if the caller has not given them."""
        config = replace(
            call_config,
            reply=ReplySettings(),
            turn_detection=TurnDetection(semantic=False, silence_s=_PAUSE_S),
            transcribe_only=True,
        )
        send, turns = anyio.create_memory_object_stream[str](math.inf)

        def emit(output: outputs.Output) -> None:
            if isinstance(output, outputs.ItemDone) and output.item.text:
                send.send_nowait(output.item.text)

        with send, turns:
            async with open_session(stages, config, emit) as self._session:
                for _ in range(_TRIES):
                    self._listening = False
                    await ask(self._secret.ask)
                    self._listening = True
                    digits = await self._one_try(self._session, turns.receive)
                    if digits and self._secret.digits in (None, len(digits)):
                        return digits
        return None

    async def _one_try(self, session: Session, next_turn: Callable[[], Awaitable[str]]) -> str:
        """With no length to go by, only # or a long pause ends it, lest the rest be overheard."""
        digits = turn = ""
        with anyio.move_on_after(_LONGEST_TRY_S):
            while len(digits) < (self._secret.digits or math.inf) and "#" not in turn:
                with anyio.move_on_after(_NEXT_GROUP_S if digits else _FIRST_DIGIT_S) as pause:
                    turn = await next_turn()
                    digits += spoken_digits(turn)
                if pause.cancelled_caught and not session.busy:
                    break
        return digits

    async def divert(self, command: Command) -> Command | None:
        """Returns what the call's own session gets in its place."""
        match command:
            case commands.AppendAudio(data, audio_format):
                nothing = encode(silence(1), audio_format.encoding)[:1] * len(data)
                muted = replace(command, data=nothing)
                await self._submit(command if self._listening else muted)
                return muted
            case commands.AddItem(item) if item.kind == "user":
                await self._submit(replace(command, after=None, respond=False))
                # The client waits to hear that its item was added.
                return commands.AddItem(replace(item, text=_HIDDEN, spoken=False), command.after)
            case commands.PressKey():
                await self._submit(command)
                return None
            case commands.Commit():
                await self._submit(commands.Commit(respond=False))
                return None
        return command

    async def _submit(self, command: Command) -> None:
        # The entry may end while a command is on its way, and would then never take it.
        with anyio.move_on_after(_NEXT_GROUP_S):
            with suppress(Refused, anyio.ClosedResourceError, anyio.BrokenResourceError):
                if self._session:
                    await self._session.submit(command)


def without_secret(result: str, secret: str) -> str:
    """A tool may repeat what it was given, in groups or not."""
    return re.sub(rf"(?<!\d){'[ -]?'.join(secret)}(?!\d)", _HIDDEN, result)
