"""Serves the browser demo's static files."""

from pathlib import Path

from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src 'self' data: blob:; "
        "object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        if path.endswith(".js"):  # Windows may have it registered as plain text.
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
        return response


def page_routes() -> list[BaseRoute]:
    files = _Files(directory=Path(__file__).parents[2] / "demos" / "web", html=True)
    return [Route("/", files), Mount("/static", files)]
