"""`/v1/recordings`: lists the calls in `--record-dir`, and gives their files, to the key's holder.

Everything is read from the folder, so any worker can answer for the calls of any other.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from antiphon.realtime.errors import WireError
from antiphon.realtime.recording.format import AUDIO_FILE, RECORD_FILE, UnreadableRecording
from antiphon.realtime.recording.listing import Summary, folders_in, summarize
from antiphon.realtime.settings import ServerSettings

_MOST_LISTED = 20
_MOST_READ = 200
"""A search reads only so many records for one request, since calls share the processor with it."""
_BLOCK_BYTES = 2**18
_MEDIA_TYPES = {RECORD_FILE: "application/jsonl", AUDIO_FILE: "audio/wav"}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


# Neither route is async, so Starlette runs each in a thread.


def _list_calls(request: Request) -> Response:
    search, after = request.query_params.get("search"), request.query_params.get("after")
    folders = folders_in(_directory(request))
    unread = [folder for folder in folders if not after or folder.name < after]
    found: list[Summary] = []
    body: dict[str, Any] = {"object": "list", "last_id": None}
    for _ in range(_MOST_READ):
        if not unread or len(found) == _MOST_LISTED:
            break
        folder = unread.pop()
        body["last_id"] = folder.name
        with suppress(UnreadableRecording):
            found += filter(None, [summarize(folder, search)])
    body |= {"data": list(map(asdict, found)), "has_more": bool(unread)}
    # Escaped to ASCII, since a record or a folder's name may hold what UTF-8 cannot.
    return Response(json.dumps(body), headers=_HEADERS, media_type="application/json")


def _give_file(request: Request) -> Response:
    directory = _directory(request)
    name, file = request.path_params["name"], request.path_params["file"]
    if not (
        file in _MEDIA_TYPES
        and name in os.listdir(directory)
        and (directory / name / RECORD_FILE).is_file()
        and (directory / name / file).is_file()
    ):
        raise WireError("recording_not_found", "there is no such recording", status=404)
    blocks = _blocks_of(directory / name / file)
    return StreamingResponse(blocks, headers=_HEADERS, media_type=_MEDIA_TYPES[file])


def _blocks_of(path: Path) -> Iterator[bytes]:
    """No length is promised, since the file of a call in progress grows as it is read."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def _directory(request: Request) -> Path:
    """`Access` has checked the key, if there is one. It takes no client secret on these paths."""
    settings: ServerSettings = request.app.state.settings
    if settings.record_dir is None:
        message = "this server records no calls; see --record-dir"
        raise WireError("not_recording", message, status=404)
    if settings.api_key is None:
        message = "only a server with --api-key gives out its recordings"
        raise WireError("key_required", message, status=403)
    return settings.record_dir


ROUTES = [
    Route("/v1/recordings", _list_calls),
    Route("/v1/recordings/{name}/{file}", _give_file),
]
