"""A carrier's routes: its webhook and its media stream, which share a path, and its reports."""

from functools import partial

from pydantic import BaseModel
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.realtime.errors import WireError
from antiphon.realtime.http.bodies import LARGEST_PLAIN_FORM, read_body, read_text_form
from antiphon.realtime.http.errors import validate
from antiphon.realtime.http.socket import accept
from antiphon.realtime.phone.carriers import markup
from antiphon.realtime.phone.carriers.known import CARRIERS, TELNYX, Carrier, Form, public_url
from antiphon.realtime.settings import ServerSettings

_BODY_S = 10


class _CallControlPayload(BaseModel):
    hangup_cause: str = "failed"


class _CallControlEvent(BaseModel):
    event_type: str
    payload: _CallControlPayload = _CallControlPayload()


class _CallControlWebhook(BaseModel):
    data: _CallControlEvent


def carrier_paths(settings: ServerSettings) -> set[str]:
    """A carrier cannot send the API key, so these routes check its own proof instead."""
    guarded = [carrier.path for carrier in CARRIERS if carrier.secret(settings)]
    return {path + route for path in guarded for route in ("", "/status")}


def carrier_routes() -> list[BaseRoute]:
    return [
        route
        for carrier in CARRIERS
        for route in (
            Route(carrier.path, partial(_webhook, carrier), methods=["GET", "POST"]),
            WebSocketRoute(carrier.path, partial(_stream, carrier)),
            Route(f"{carrier.path}/status", partial(_status, carrier), methods=["POST"]),
        )
    ]


async def _webhook(carrier: Carrier, request: Request) -> Response:
    """Answers with the markup that connects the call to the stream, or gives a busy signal."""
    form = await _signed_form(carrier, request)
    if not request.app.state.switchboard.has_room:
        request.app.state.metrics.refusals.labels("full").inc()
        return Response(markup.only("Reject", reason="busy"), media_type="text/xml")
    # Twilio's stream does not say who is calling, unless the markup hands that on.
    fields = {"from": "From", "to": "To"} | (
        {markup.CALL_SID: "CallSid"} if carrier is TELNYX else {}
    )
    given = {name: form.get(f) or request.query_params.get(f, "") for name, f in fields.items()}
    return _connect(carrier, request, given)


async def _status(carrier: Carrier, request: Request) -> Response:
    """Hears how a number that this server had dialled has answered."""
    streams, call_id = request.app.state.streams, request.query_params.get("call", "")
    if carrier is TELNYX and "json" in request.headers.get("content-type", ""):
        _authenticate(carrier, request, Form())
        event = validate(_CallControlWebhook, await read_body(request, within_s=_BODY_S)).data
        statuses = {"call.answered": "answered", "call.hangup": event.payload.hangup_cause}
        if status := statuses.get(event.event_type):
            await streams.report(call_id, status)
        return Response()
    form = await _signed_form(carrier, request)
    if (outcome := form.get("DialCallStatus")) is None:
        await streams.report(call_id, form.get("CallStatus", ""))
        return Response()
    # A transfer is over, and the carrier asks what to do with the caller.
    got_through = outcome in ("completed", "answered")
    is_awaited = await streams.report(call_id, "answered" if got_through else outcome)
    if is_awaited and not got_through:
        return _connect(carrier, request, {markup.RETURNS_TO: call_id})
    return Response(markup.only("Hangup"), media_type="text/xml")


async def _stream(carrier: Carrier, websocket: WebSocket) -> None:
    _authenticate(carrier, websocket, Form())
    socket = await accept(websocket)
    await websocket.app.state.streams.serve(socket, carrier, public_url(websocket))


def _connect(carrier: Carrier, request: Request, parameters: dict[str, str]) -> Response:
    script = markup.connect(carrier, public_url(request), request.app.state.settings, parameters)
    return Response(script, media_type="text/xml")


async def _signed_form(carrier: Carrier, request: Request) -> Form:
    # The signature covers the body, so this is read before its sender is known.
    form = await read_text_form(request, LARGEST_PLAIN_FORM, _BODY_S)
    _authenticate(carrier, request, form)
    return form


def _authenticate(carrier: Carrier, connection: HTTPConnection, form: Form) -> None:
    settings = connection.app.state.settings
    flag = "--" + carrier.secret_setting.replace("_", "-")
    if secret := carrier.secret(settings):
        if carrier.is_genuine(connection, form, secret):
            return
        message = f"the signature or token is missing or wrong; check {flag} and --public-url"
    elif settings.api_key:
        message = f"a server with a key takes calls from {carrier.name} only if it has {flag}"
    else:
        return
    connection.app.state.metrics.refusals.labels("unverified_carrier").inc()
    raise WireError("unverified_carrier", message, status=401)
