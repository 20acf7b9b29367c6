"""Response bodies that are sent while they are made."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

from starlette.responses import Response, StreamingResponse

EVENT_STREAM = "text/event-stream"


def event(kind: str, **fields: Any) -> bytes:
    return f"data: {json.dumps({'type': kind, **fields})}\n\n".encode()


@asynccontextmanager
async def streamed(
    body: AsyncGenerator[bytes],
    media_type: str,
    headers: Mapping[str, str] | None = None,
    error_event: str = "error",
) -> AsyncGenerator[Response]:
    """Waits for the first piece, so that an early failure can still have its own status."""

    async def pieces(first: bytes) -> AsyncIterator[bytes]:
        yield first
        try:
            async for piece in body:
                yield piece
        except Exception:
            if media_type == EVENT_STREAM:
                error = {"type": "server_error", "message": "the stream failed; see the server log"}
                yield event(error_event, error=error)
            raise

    unbuffered = {"Cache-Control": "no-store", "X-Accel-Buffering": "no", **(headers or {})}
    async with aclosing(body):
        yield StreamingResponse(pieces(await anext(body, b"")), 200, unbuffered, media_type)
