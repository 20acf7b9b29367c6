"""The same call over each protocol: its reply time, and what it costs the server."""

from functools import partial

from benchmarks.ways_in import callers, sip

WAYS = {
    "realtime": callers.realtime,
    "live": callers.live,
    "twilio": partial(callers.telephone, "twilio"),
    "telnyx": partial(callers.telephone, "telnyx"),
    "sip": sip.dial,
    "webrtc": callers.webrtc,
}
