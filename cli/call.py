"""`antiphon call`: runs a server for as long as one outbound call takes."""

from typing import TYPE_CHECKING, Any

import anyio
import click

from antiphon.cli.options import load_settings, settings_options
from antiphon.clients.terminal import printable
from antiphon.engine.errors import SetupError
from antiphon.engine.session import outputs
from antiphon.realtime.errors import WireError
from antiphon.realtime.settings import ServerSettings

if TYPE_CHECKING:
    from antiphon.realtime.phone.exchange import Order

_SHOWN = ("agent", "ring_s", "phone_number", "public_url", "sip_*", "twilio_*", "telnyx_*")
_POLL_S = 0.1
_REPORT_S = 1
"""Time for the report to be delivered. One that is not waits on disk for the next start."""


@click.command()
@click.argument("number")
@click.option("--via", type=click.Choice(["sip", "twilio", "telnyx"]), help="How to dial.")
@click.option("--greeting", help="What to say to a person. Unset: the agent's greeting.")
@click.option("--voicemail", help="What to leave on a machine. Unset: the agent's voicemail.")
@settings_options(ServerSettings, _SHOWN)
def call(
    number: str, via: str | None, greeting: str | None, voicemail: str | None, **flags: Any
) -> None:
    """Have an agent telephone NUMBER, or a sip: address, and print the conversation.

    This takes all the settings of `serve`. To call from a server that is running, POST to its
    /v1/phone/calls.
    """
    from antiphon.engine.loading.machine import with_best_recognizer
    from antiphon.realtime.http.errors import validate
    from antiphon.realtime.phone.exchange import Order
    from antiphon.realtime.telemetry import logs

    asked = {"to": number, "via": via, "greeting": greeting, "voicemail": voicemail}
    try:
        order = validate(Order, asked)
        settings = _for_one_call(flags, order)
        way = settings.way_out(order.via)
    except (WireError, ValueError) as error:
        raise click.ClickException(printable(error)) from None
    logs.configure(settings.log_level if flags["log_level"] else "warning", settings.log_format)
    try:
        outcome, was_answered = anyio.run(_place, with_best_recognizer(settings), order, way)
    except* (SetupError, WireError) as errors:
        raise click.ClickException(printable(errors.exceptions[0])) from None
    click.echo(f"Outcome: {outcome}")
    if not was_answered:
        raise SystemExit(1)


def _for_one_call(flags: dict[str, Any], order: "Order") -> ServerSettings:
    settings = load_settings(ServerSettings, flags)
    # The operator has typed the number, and so has allowed it.
    changes: dict[str, Any] = {"allow_numbers": (*settings.allow_numbers, order.to)}
    if settings.sip_port is None and order.to.startswith("sip:") and not order.via:
        changes["sip_port"] = 0
    # Only a carrier has to find this server's web port.
    if not settings.public_url:
        changes["port"] = 0
    # A registration would take the account's incoming calls.
    changes["sip_register"] = bool(flags["sip_register"])
    return load_settings(ServerSettings, flags | changes)


async def _place(settings: ServerSettings, order: "Order", way: str) -> tuple[str, bool]:
    """Returns how the call ended, and whether anything had picked up."""
    from antiphon.realtime.server import serve

    outcome, was_answered = "server_shutdown", False

    async def run_server(task_status: Any) -> None:
        await serve(settings, task_status=task_status)
        tasks.cancel_scope.cancel()

    click.echo("Loading the models.", err=True)
    async with anyio.create_task_group() as tasks:
        state = (await tasks.start(run_server)).app.state
        while state.switchboard is None:
            await anyio.sleep(_POLL_S)
        click.echo(f"Calling {order.to}.", err=True)
        phone = await state.exchange.place(order, way)
        was_answered = phone.connected
        phone.peer.listeners.append(_print)
        await phone.peer.ended.wait()
        outcome = phone.call.end_reason
        await state.switchboard.drain()
        await anyio.sleep(_REPORT_S)
        tasks.cancel_scope.cancel()
    return outcome, was_answered


def _print(output: outputs.Output) -> None:
    match output:
        case outputs.Transcribed(item) if item.text:
            click.echo(f"They:  {printable(item.text)}")
        case outputs.OutputDone(item) if item.kind == "assistant" and item.text:
            click.echo(f"Agent: {printable(item.text)}")
        case outputs.OutputDone(item) if item.kind == "call":
            click.echo(f"Tool:  {printable(item.name)}({printable(item.text)})")
