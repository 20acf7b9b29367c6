"""Small request bodies, read within a size and a time limit."""

import math
from contextlib import suppress

import anyio
from python_multipart.exceptions import FormParserError
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from antiphon.realtime.errors import WireError

_LARGEST_BODY = 2**19
LARGEST_PLAIN_FORM = 2**16
"""URL-encoded text is slow to decode."""


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/")


async def read_body(
    request: Request, largest: int = _LARGEST_BODY, within_s: float = math.inf
) -> bytes:
    body = bytearray()
    timeout_s = min(within_s, request.app.state.settings.rest_timeout_s)
    with anyio.move_on_after(timeout_s), suppress(ClientDisconnect):
        async for piece in request.stream():
            body += piece
            if len(body) > largest:
                raise WireError(None, f"the request is larger than {largest} bytes", status=413)
        return bytes(body)
    raise WireError(None, f"the request did not arrive within {timeout_s:g} s", status=408)


async def read_text_form(
    request: Request, largest: int = _LARGEST_BODY, within_s: float = math.inf
) -> ImmutableMultiDict[str, str]:
    """A URL-encoded or multipart form. A part that is sent as a file counts as its text."""
    body = await read_body(
        request, largest if is_multipart(request) else LARGEST_PLAIN_FORM, within_s
    )

    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    fields = []
    try:
        async with Request(request.scope, replay).form(max_files=4, max_fields=256) as form:
            for name, value in form.multi_items():
                text = value if isinstance(value, str) else (await value.read()).decode()
                fields.append((name, text))
    except (HTTPException, FormParserError, UnicodeDecodeError) as error:
        raise WireError(None, "the body is not a valid form of UTF-8 text") from error
    return ImmutableMultiDict(fields)
