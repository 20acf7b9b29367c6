"""The operator's routes for telephone calls: to hear of them, place them and steer them."""

from functools import partial
from typing import Any

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.engine.session.commands import Configure
from antiphon.realtime.calls.agent import Phrase
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.telephone import KEYS, TRANSFER_APOLOGY
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.bodies import read_body
from antiphon.realtime.http.errors import validate
from antiphon.realtime.openai.client_events import read_frame
from antiphon.realtime.openai.media_peer import MediaPeer
from antiphon.realtime.openai.sideband import NO_SUCH_CALL
from antiphon.realtime.phone.call import PhoneCall
from antiphon.realtime.phone.destinations import Target
from antiphon.realtime.phone.exchange import Exchange, Order

_VERBS = ("accept", "reject", "refer", "keys", "hangup")
_SPARE_S = 60
"""What a request may take beyond the ringing, such as the sentence before a transfer."""


class _Rejection(BaseModel):
    status_code: int = Field(603, ge=400, le=699)


class _Referral(BaseModel):
    target_uri: Target
    apology: Phrase = TRANSFER_APOLOGY


class _Keys(BaseModel):
    keys: str = Field(pattern=KEYS)


def phone_routes() -> list[BaseRoute]:
    return [
        WebSocketRoute("/v1/phone/calls", _listen),
        Route("/v1/phone/calls", _place, methods=["POST"]),
        *(
            Route(f"/v1/realtime/calls/{{call_id}}/{verb}", partial(_steer, verb), methods=["POST"])
            for verb in _VERBS
        ),
    ]


def answer_siblings(exchange: Exchange) -> None:
    """A request may reach a process that does not have the call, or does not have the SIP port."""

    async def has_trunk(via: str) -> int | None:
        return 0 if via in exchange.trunks else None

    exchange.switchboard.siblings.answers.update(
        has_trunk=has_trunk,
        place=partial(_place_here, exchange),
        steer=partial(_steer_here, exchange),
    )


async def _listen(websocket: WebSocket) -> None:
    await websocket.app.state.exchange.agents.serve(websocket)


async def _place(request: Request) -> Response:
    exchange: Exchange = request.app.state.exchange
    settings, siblings = exchange.switchboard.settings, exchange.switchboard.siblings
    order = validate(Order, await read_body(request))
    try:
        via = settings.way_out(order.via)
    except ValueError as error:
        raise WireError("no_trunk", str(error), "via") from None
    placed = None
    if via in exchange.trunks:
        placed = await _place_here(exchange, order.model_dump(), via)
    elif found := await siblings.find("has_trunk", via):
        within_s = settings.ring_s + _SPARE_S
        placed = await siblings.ask(found[0], "place", order.model_dump(), via, wait_s=within_s)
    if placed is None:
        raise WireError("no_trunk", "the process that has the SIP port is not there", status=503)
    return JSONResponse(placed, 201)


async def _place_here(exchange: Exchange, fields: dict[str, Any], via: str) -> dict[str, Any]:
    phone = await exchange.place(Order(**fields), via)
    status = "answered" if phone.connected else phone.call.end_reason
    return {"call_id": phone.call.id, "status": status}


async def _steer(verb: str, request: Request) -> Response:
    exchange: Exchange = request.app.state.exchange
    switchboard = exchange.switchboard
    call_id = request.path_params["call_id"]
    fields = {}
    if verb != "hangup" and (body := await read_body(request)):
        fields = read_frame(body, switchboard.settings.max_event_bytes)
    if owner := await switchboard.find_elsewhere(call_id):
        within_s = switchboard.settings.ring_s + _SPARE_S
        done = await switchboard.siblings.ask(
            owner, "steer", call_id, verb, fields, wait_s=within_s
        )
    else:
        done = await _steer_here(exchange, call_id, verb, fields)
    if not done:
        raise WireError("call_not_found", NO_SUCH_CALL, status=404)
    return Response()


async def _steer_here(exchange: Exchange, call_id: str, verb: str, fields: dict[str, Any]) -> bool:
    """Returns whether this process had such a call. Raises WireError."""
    call = exchange.switchboard.find(call_id)
    if not (call and isinstance(call.peer, MediaPeer)):
        return False
    match verb:
        case "hangup":
            with call.handling_input():
                await call.hang_up("client_close")
        case "accept":
            phone = _telephone(call)
            await phone.peer.state.update(fields)
            await phone.submit(Configure(phone.peer.state.config()))
            phone.accepted = True
            phone.peer.clients.one_has_attached.set()
        case "reject":
            _telephone(call).refusal = validate(_Rejection, fields).status_code
            with call.handling_input():
                await call.hang_up("rejected")
        case "refer":
            referral = validate(_Referral, fields)
            exchange.destinations.require_allowed(referral.target_uri)
            await _telephone(call).transfer(referral.target_uri, referral.apology)
        case "keys":
            await _telephone(call).press(validate(_Keys, fields).keys)
    return True


def _telephone(call: Call) -> PhoneCall:
    if not isinstance(call.telephone, PhoneCall):
        raise WireError("not_a_telephone_call", "that is a WebRTC call, which has no line")
    return call.telephone
