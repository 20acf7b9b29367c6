"""The far end of a call, in terms that belong to no protocol."""

from typing import Literal, Protocol

from antiphon.engine.session import outputs

EndReason = Literal[
    "client_close",
    "disconnected",
    "idle_timeout",
    "max_duration",
    "evicted",
    "bad_message",
    "journal_gap",
    "journal_overflow",
    "server_shutdown",
    "internal_error",
    # Only a telephone call ends in these ways.
    "rejected",
    "transferred",
    "voicemail",
    "busy",
    "no_answer",
    "declined",
    "unreachable",
]


class Peer(Protocol):
    """Tells a client, in its own protocol, what happens in its call.

    These methods run on the audio path, so they queue what they send and never wait. The client's
    input goes the other way, to `Call.submit`. A peer holds no reference to its call, so that both
    are freed as soon as the call ends.
    """

    def on_output(self, output: outputs.Output) -> None: ...

    def on_drain(self, within_s: float) -> None:
        """The server is shutting down, and will end the call within this time."""

    def on_end(self, reason: EndReason) -> None:
        """Called once, and last."""
