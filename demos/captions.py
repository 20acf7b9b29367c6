"""Both sides of a call as lines in a terminal, the assistant's growing as it is spoken."""

import click

from antiphon.clients import Event
from antiphon.clients.events import CALLER_TRANSCRIPT, DISCONNECTED, RECONNECTED, declined_because
from antiphon.clients.terminal import printable


class Captions:
    def __init__(self) -> None:
        self._mid_line = False

    def show(self, event: Event) -> None:
        kind = event["type"]
        if kind == CALLER_TRANSCRIPT and event["transcript"].strip():
            self._begin_line("You", event["transcript"].strip(), "cyan")
            self.end_line()
        elif kind == "response.audio_transcript.delta":
            if self._mid_line:
                click.echo(printable(event["delta"]), nl=False)
            else:
                self._begin_line("Assistant", event["delta"].lstrip(), "yellow")
        elif kind == "response.done":
            if self._mid_line and event["response"]["status"] == "cancelled":
                click.secho(" [interrupted]", dim=True, nl=False)
            self.end_line()
        elif declined_because(event) == "no_speech":
            self._note("no speech heard")
        elif kind == DISCONNECTED:
            self._note("connection lost, reconnecting")
        elif kind == RECONNECTED:
            self._note("reconnected")

    def end_line(self) -> None:
        if self._mid_line:
            click.echo()
        self._mid_line = False

    def _begin_line(self, who: str, text: str, colour: str) -> None:
        self.end_line()
        click.echo(click.style(f"{who + ':':<12}", fg=colour) + printable(text), nl=False)
        self._mid_line = True

    def _note(self, text: str) -> None:
        self.end_line()
        click.secho(f"[{text}]", dim=True)
