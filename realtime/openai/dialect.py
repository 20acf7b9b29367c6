"""The four dialects of the wire. Inside, every event has its GA name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE
from antiphon.engine.session.history.items import new_id

Event = dict[str, Any]

_BETA_PREFIXES = {
    "response.output_audio": "response.audio",
    "response.output_text": "response.text",
}


def with_id(event: Event) -> Event:
    return event | {"event_id": new_id("event")}


@dataclass(frozen=True)
class Dialect:
    duplex: bool = False
    """Has the extensions: listen and speak decisions, acknowledgements and resume."""
    beta_names: bool = False
    flat_session: bool = False
    """Shows the session object in the beta shape, and not the nested GA one."""
    old: bool = False
    """The first duplex dialect, which is served at `/v1/duplex`."""
    waits_for_client: bool = False
    """The call opens with the client's first event, and not with the socket."""
    transcription: bool = False
    carries_audio: bool = True
    """False for a sideband or a data channel, whose call's audio has a path of its own."""

    @property
    def resumable(self) -> bool:
        return self.duplex and self.carries_audio

    @property
    def session_defaults(self) -> dict[str, Any]:
        kind = "transcription" if self.transcription else "realtime"
        return {"type": kind, "input_rate": INPUT_RATE if self.duplex else OUTPUT_RATE}

    @classmethod
    def choose(cls, path: str, query: Mapping[str, str], headers: Mapping[str, str]) -> "Dialect":
        def on(name: str) -> bool:
            return query.get(name, "").lower() in ("1", "true")

        old = path.endswith("/duplex") or on("minicpmo45_native_duplex")
        duplex = old or on("duplex")
        beta = not duplex and (
            "realtime=v1" in headers.get("openai-beta", "")
            or "openai-beta.realtime-v1" in headers.get("sec-websocket-protocol", "")
        )
        deferred = query.get("autostart") in ("0", "false") or on("resume") or "model" not in query
        return cls(
            duplex=duplex,
            beta_names={"beta": True, "ga": False}.get(query.get("events", ""), old or beta),
            flat_session=duplex or beta,
            old=old,
            waits_for_client=duplex and deferred,
            transcription=query.get("intent") == "transcription",
        )

    def names(self, name: str) -> tuple[str, ...]:
        """What an event is called here. It may go out under two names, or not at all."""
        if name == "conversation.item.added" and (self.duplex or self.beta_names):
            created = "conversation.item.created"
            return (name, created) if self.duplex else (created,)
        if name == "conversation.item.done" and self.beta_names and not self.duplex:
            return ()
        if self.beta_names and not (self.old and name.startswith("response.output_text")):
            for prefix, renamed in _BETA_PREFIXES.items():
                if name.startswith(prefix):
                    return (renamed + name.removeprefix(prefix),)
        return (name,)
