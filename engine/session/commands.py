"""What a client can ask of a session."""

from dataclasses import dataclass
from enum import Enum, auto

from antiphon.engine.audio.pcm import AudioFormat, Samples
from antiphon.engine.config import ReplySettings, SessionConfig
from antiphon.engine.session.history.items import Item


class Cause(Enum):
    NOTHING_TO_COMMIT = auto()
    NOTHING_TO_CANCEL = auto()
    ALREADY_RESPONDING = auto()
    UNKNOWN_ITEM = auto()
    DUPLICATE_ITEM = auto()
    UNKNOWN_TOOL_CALL = auto()
    INVALID = auto()


class Refused(Exception):
    """The command changed nothing, and the session lives on."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Command:
    """`command_handling.py` says what each one does."""


@dataclass(frozen=True)
class Configure(Command):
    config: SessionConfig


@dataclass(frozen=True)
class AppendAudio(Command):
    data: bytes
    format: AudioFormat


@dataclass(frozen=True)
class PressKey(Command):
    """The caller has pressed this key on a telephone."""

    key: str


@dataclass(frozen=True)
class Commit(Command):
    respond: bool | None = None
    """Whether to answer the turn. None leaves it to the session's turn detection."""
    may_repeat: bool = False
    """If turn detection has already committed this speech, confirm that and do not refuse."""


@dataclass(frozen=True)
class ClearInput(Command):
    unanswered: bool = False
    """Also leaves unanswered the turns that are already committed."""


@dataclass(frozen=True)
class AddItem(Command):
    item: Item
    after: str | None = None
    """Where the item goes: after the item with this id, at the "root", or with None at the end."""
    audio: Samples | None = None
    """Speech at 16 kHz, whose transcript becomes the item's text."""
    respond: bool = False
    client_may_ask: bool = True
    """The client may follow a tool's result with its own request, so the reply waits a moment."""


@dataclass(frozen=True)
class GetItem(Command):
    item_id: str


@dataclass(frozen=True)
class DeleteItem(Command):
    item_id: str


@dataclass(frozen=True)
class Truncate(Command):
    item_id: str
    heard_s: float


@dataclass(frozen=True)
class Acknowledge(Command):
    item_id: str | None
    """None means the latest reply."""
    played_s: float


@dataclass(frozen=True)
class Respond(Command):
    settings: ReplySettings | None = None
    say: str | None = None
    """Text to speak as it stands, with no LLM."""
    interruptible: bool = True
    context: tuple[Item | str, ...] | None = None
    """Items, or their ids, that replace the history for this response."""
    in_history: bool = True
    tag: object = None
    """Any value of the sender's. `ResponseStarted` returns it, to tell which request it answers."""


@dataclass(frozen=True)
class Cancel(Command):
    response_id: str | None = None


@dataclass(frozen=True)
class ClearOutput(Command):
    """Stops whatever is playing, if anything is."""

    response_id: str | None = None
    """If given, only this response may be stopped, and not a later one that has the floor by now.
    """
    confirm: bool = False


@dataclass(frozen=True)
class ExtendWait(Command):
    """A tool is still at work, so the time that it is given starts again."""

    tool_call_id: str


@dataclass(frozen=True)
class SetAttached(Command):
    """A reply waits while no client is there to hear it."""

    attached: bool


@dataclass(frozen=True)
class HangUp(Command):
    """Lets the reply in progress finish, says goodbye, and starts no other reply.

    The session reports `HungUp` once all of that has been played.
    """

    goodbye: str | None = None
