"""Each carrier has one path: its webhook over HTTP, and its media stream over WebSocket."""

from functools import partial
from xml.etree.ElementTree import Element, SubElement, tostring

from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.realtime.cluster.siblings import Siblings
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.bodies import LARGEST_PLAIN_FORM, read_text_form
from antiphon.realtime.http.socket import accept
from antiphon.realtime.phone.agents import Agents
from antiphon.realtime.phone.carriers import CARRIERS, Carrier, Form
from antiphon.realtime.phone.stream import serve_stream
from antiphon.realtime.settings import ServerSettings

_BODY_S = 10


def carrier_paths(settings: ServerSettings) -> set[str]:
    """A carrier cannot send the API key, so these routes check its own proof instead."""
    return {carrier.path for carrier in CARRIERS if carrier.secret(settings)}


def phone_routes(siblings: Siblings) -> list[BaseRoute]:
    agents = Agents(siblings)
    routes: list[BaseRoute] = [WebSocketRoute("/v1/phone/calls", agents.serve)]
    for carrier in CARRIERS:
        routes.append(Route(carrier.path, partial(_webhook, carrier), methods=["GET", "POST"]))
        routes.append(WebSocketRoute(carrier.path, partial(_stream, carrier, agents)))
    return routes


async def _webhook(carrier: Carrier, request: Request) -> Response:
    """Answers with the markup that connects the call to the stream, or gives a busy signal."""
    # The signature covers the body, so this is read before its sender is known.
    form = await read_text_form(request, LARGEST_PLAIN_FORM, _BODY_S)
    _authenticate(carrier, request, form)
    markup = Element("Response")
    if request.app.state.switchboard.has_room:
        attributes = {"url": carrier.stream_url(request), **carrier.stream_attributes}
        stream = SubElement(SubElement(markup, "Connect"), "Stream", attributes)
        # Twilio's stream does not say who is calling, unless the markup hands that on.
        for name in ("From", "To"):
            number = (form.get(name) or request.query_params.get(name, ""))[:256]
            if number and number.isprintable():
                SubElement(stream, "Parameter", name=name.lower(), value=number)
    else:
        request.app.state.metrics.refusals.labels("full").inc()
        SubElement(markup, "Reject", reason="busy")
    return Response(tostring(markup, "utf-8", xml_declaration=True), media_type="text/xml")


async def _stream(carrier: Carrier, agents: Agents, websocket: WebSocket) -> None:
    _authenticate(carrier, websocket, Form())
    socket = await accept(websocket)
    await serve_stream(socket, carrier.name, websocket.app.state.switchboard, agents)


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
