"""Client side of a call. Loads no model runtime."""

from antiphon.clients.audio import OUTPUT_RATE, Samples, paced_chunks, read_audio, write_wav
from antiphon.clients.devices import DeviceSpeaker, microphone
from antiphon.clients.duplex import DuplexClient
from antiphon.clients.errors import AudioError, ClientError, ConnectionFailed, ServerError
from antiphon.clients.events import Event
from antiphon.clients.phone import IncomingCall, incoming_calls
from antiphon.clients.response import Response, Word
from antiphon.clients.server import synthesize
from antiphon.clients.speaker import Speaker, VirtualSpeaker
from antiphon.clients.tools import Tool, ToolCall

__all__ = [
    "OUTPUT_RATE",
    "AudioError",
    "ClientError",
    "ConnectionFailed",
    "DeviceSpeaker",
    "DuplexClient",
    "Event",
    "IncomingCall",
    "Response",
    "Samples",
    "ServerError",
    "Speaker",
    "Tool",
    "ToolCall",
    "VirtualSpeaker",
    "Word",
    "incoming_calls",
    "microphone",
    "paced_chunks",
    "read_audio",
    "synthesize",
    "write_wav",
]
