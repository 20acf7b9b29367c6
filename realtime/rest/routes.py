"""The REST routes. They read the stages, the settings and the board from `app.state`."""

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from antiphon.engine.config import DEFAULT_INSTRUCTIONS
from antiphon.realtime.rest.limits import LimitedRoute
from antiphon.realtime.rest.speech import create_speech
from antiphon.realtime.rest.transcriptions import create_transcription


async def list_voices(request: Request) -> JSONResponse:
    names = [voice.name for voice in request.app.state.stages.speaker.voices]
    return JSONResponse({"voices": names, "default": names[0]})


async def list_models(request: Request) -> JSONResponse:
    models = [
        {"id": name, "object": "model", "created": 0, "owned_by": "antiphon"}
        for name in request.app.state.stages.model_names
    ]
    return JSONResponse({"object": "list", "data": models})


async def list_agents(request: Request) -> JSONResponse:
    """Who can answer. The rest tells a client whether an agent of its own would suit the server."""
    state = request.app.state
    agents = [{"id": each.name, "locked": each.locked} for each in state.switchboard.agents.offered]
    model = state.stages.duplex.capabilities
    server = {
        "confirms_tools": model.tools and model.confirms,
        "default_instructions": state.settings.instructions == DEFAULT_INSTRUCTIONS,
    }
    return JSONResponse({"object": "list", "data": agents, **server})


ROUTES = [
    Route("/v1/audio/speech", LimitedRoute(create_speech), methods=["POST"]),
    Route("/v1/audio/transcriptions", LimitedRoute(create_transcription), methods=["POST"]),
    Route("/v1/audio/voices", list_voices),
    Route("/v1/models", list_models),
    Route("/v1/agents", list_agents),
]
