"""`/v1/realtime/calls`: says what a WebRTC client needs, and answers its SDP offer."""

import importlib
import importlib.util
from typing import Any

import anyio.to_thread
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.bodies import is_multipart, read_body, read_text_form
from antiphon.realtime.openai.client_events import read_frame
from antiphon.realtime.openai.dialect import Dialect
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.settings import ServerSettings

PATH = "/v1/realtime/calls"

_LIBRARIES = ("aiortc", "opuslib_next")


async def _describe(request: Request) -> Response:
    """The servers are in the form that a browser's `RTCPeerConnection` takes."""
    settings: ServerSettings = request.app.state.settings
    servers = [{"urls": settings.webrtc_stun_url}] if settings.webrtc_stun_url else []
    if settings.webrtc_turn_url:
        username, password = settings.turn_login
        login = {"username": username, "credential": password}
        servers.append({"urls": settings.webrtc_turn_url, **login})
    installed = all(map(importlib.util.find_spec, _LIBRARIES))
    return JSONResponse({"installed": installed, "ice_servers": servers})


async def _create_call(request: Request) -> Response:
    switchboard: Switchboard = request.app.state.switchboard
    state = SessionState(
        new_id("rtc"), switchboard.stages, switchboard.settings, switchboard.agents
    )
    await _load_webrtc()
    from antiphon.realtime.webrtc.connection import open_call

    offer, session = await _read_offer(request)
    preset = request.scope.get("client_secret_session", {})
    await state.update({"model": request.query_params.get("model"), **preset})
    await state.update(session)
    dialect = Dialect.choose(PATH, request.query_params, {})
    sender = request.client.host if request.client else None
    answer = await open_call(offer, sender, state, dialect, switchboard)
    return Response(answer, 201, {"Location": f"{PATH}/{state.session_id}"}, "application/sdp")


async def _load_webrtc() -> None:
    try:
        # In a thread, since the first import would stall the audio of every call.
        for library in _LIBRARIES:
            await anyio.to_thread.run_sync(importlib.import_module, library)
    except ImportError as error:
        message = "this server has no WebRTC; install it with: pip install 'antiphon[webrtc]'"
        raise WireError("webrtc_not_installed", message, status=501) from error


async def _read_offer(request: Request) -> tuple[str, dict[str, Any]]:
    """The body is the offer alone, or a form with the offer and the session's fields."""
    if not is_multipart(request):
        return (await read_body(request)).decode(errors="replace"), {}
    form = await read_text_form(request)
    max_bytes = request.app.state.settings.max_event_bytes
    return form.get("sdp", ""), read_frame(form.get("session") or "{}", max_bytes)


ROUTES = [
    Route(PATH, _describe),
    Route(PATH, _create_call, methods=["POST"]),
    # Clients of the beta post their offer here.
    Route("/v1/realtime", _create_call, methods=["POST"]),
]
