"""The protocol between the server and a worker, on the worker's standard input and output.

The worker opens with GREETING. After that both sides send frames: two lengths, a JSON header and
a binary payload, which carries audio.

    server: {id, method, lane, due, args}      a request; the first is `load`
            {id, cancel}
    worker: {id, item}                         any number of these, then exactly one
            {id, end}, {id, end, refused} or {id, end, error, out_of_memory, trace}
"""

import json
import struct
from typing import Any, NamedTuple

GREETING = b"\0antiphon worker 1\n"
LENGTHS = struct.Struct("<II")


class Message(NamedTuple):
    fields: dict[str, Any]
    payload: bytes = b""


def pack(fields: dict[str, Any], payload: bytes = b"") -> bytes:
    header = json.dumps(fields).encode()
    return LENGTHS.pack(len(header), len(payload)) + header + payload


def unpack(body: bytes, header_length: int) -> Message:
    return Message(json.loads(body[:header_length]), body[header_length:])
