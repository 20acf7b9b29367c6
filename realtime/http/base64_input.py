"""Base64 from a client. The largest would hold the event loop for a quarter of a second."""

import base64

import anyio

_PIECE = 2**18


async def read_base64(text: str) -> bytes:
    """Decodes in pieces, between which other calls get their turn. Raises ValueError."""
    if len(text) <= _PIECE:
        return base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    decoded = []
    rest = ""
    for start in range(0, len(text), _PIECE):
        if start:
            # The last group is kept back, since only the very last one may have padding.
            whole = max(0, len(rest) - 1) // 4 * 4
            if "=" in rest[:whole]:
                raise ValueError("there is data after the padding")
            decoded.append(base64.b64decode(rest[:whole], validate=True))
            rest = rest[whole:]
        await anyio.lowlevel.checkpoint()
        # Encoders made for mail wrap their lines.
        rest += text[start : start + _PIECE].replace("\n", "").replace("\r", "")
    return b"".join([*decoded, base64.b64decode(rest, validate=True)])
