"""Stand-ins for the far end: a server that the test speaks for, and a network it can cut."""

import json
import mimetypes
import queue
import socket
import threading
from contextlib import suppress
from importlib.resources import files
from itertools import count

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from antiphon.clients.audio import to_base64

PATIENCE_S = 30


def tone(seconds, rate=24_000, hertz=440):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype("f")


class Peer:
    """The server's end of one socket."""

    def __init__(self, connection, sequence):
        self.connection = connection
        self.sequence = sequence
        self.received = []
        self._unread = queue.Queue()

    def read_until_closed(self):
        with suppress(ConnectionClosed):
            for frame in self.connection:
                event = json.loads(frame)
                self.received.append(event)
                self._unread.put(event)
                if event["type"] == "session.heartbeat":
                    self.send("session.heartbeat_ack")
                elif event["type"] == "session.close":
                    self.send("session.closed", reason="client")

    def expect(self, kind):
        while (event := self._unread.get(timeout=PATIENCE_S))["type"] != kind:
            pass
        return event

    def send(self, kind, **fields):
        if kind not in ("session.created", "session.resumed"):
            fields = {"server_event_seq": next(self.sequence), **fields}
        self.connection.send(json.dumps({"type": kind, **fields}))

    def greet(self):
        self.sequence = count(1)
        session = {**self.expect("session.update")["session"], "id": "s1"}
        self.send("session.created", session=session, session_id="s1", resume_token="first")
        self.send("session.updated", session=session)
        return session

    def refuse(self, request, code):
        error = {"code": code, "message": f"refused: {code}", "event_id": request.get("event_id")}
        self.send("error", error=error)

    def begin(self, response_id, **fields):
        self.send("response.created", response={"id": response_id, **fields})
        item = {"id": f"item_{response_id}", "type": "message", "role": "assistant", "content": []}
        self.send("conversation.item.created", item=item)

    def speak(self, response_id, word, start_ms=0, duration_ms=200):
        words = [{"text": word, "start_ms": start_ms, "end_ms": start_ms + duration_ms}]
        audio = to_base64(tone(duration_ms / 1000))
        self.send("response.audio.delta", response_id=response_id, delta=audio)
        ids = {"response_id": response_id}
        self.send("response.audio_transcript.delta", **ids, delta=word, words=words)

    def finish(self, response_id, status="completed"):
        self.send("response.done", response={"id": response_id, "status": status})

    def hear(self, item_id, transcript):
        item = {"id": item_id, "type": "message", "role": "user", "content": []}
        self.send("input_audio_buffer.committed", item_id=item_id)
        self.send("conversation.item.created", item=item)
        kind = "conversation.item.input_audio_transcription.completed"
        self.send(kind, item_id=item_id, transcript=transcript)


class ScriptedServer:
    """Hands each socket to the test, and serves the page as the real server does."""

    def __init__(self):
        self.api_key = None
        self._peers = queue.Queue()
        self._server = serve(
            self._handle,
            "127.0.0.1",
            0,
            process_request=self._answer_http,
            select_subprotocol=lambda _, offered: offered[0] if offered else None,
        )
        self.port = self._server.socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def accept(self):
        return self._peers.get(timeout=PATIENCE_S)

    def stop_listening(self):
        """The calls in progress go on."""
        self._server.socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown()

    def _handle(self, connection):
        peer = Peer(connection, count(1))
        self._peers.put(peer)
        peer.read_until_closed()

    def _answer_http(self, connection, request):
        path = request.path
        if path.startswith("/v1/") and not self._authorized(request.headers):
            return connection.respond(401, "")
        if path == "/v1/duplex":
            return None
        if path == "/health":
            body = json.dumps({"status": "ok", "auth_required": bool(self.api_key)})
        elif path == "/v1/audio/voices":
            body = json.dumps({"voices": ["first", "second"]})
        elif path == "/v1/realtime/calls":
            body = json.dumps({"installed": False, "ice_servers": []})
        elif path.startswith("/v1/"):
            return connection.respond(404, "")
        else:
            path = path.rpartition("/")[2] or "index.html"
            body = (files("antiphon.demos") / "web" / path).read_text(encoding="utf-8")
        reply = connection.respond(200, body)
        del reply.headers["Content-Type"]
        reply.headers["Content-Type"] = mimetypes.guess_type(path)[0] or "application/json"
        reply.headers["Content-Security-Policy"] = "default-src 'self'"
        return reply

    def _authorized(self, headers):
        return (
            self.api_key is None
            or headers.get("Authorization") == f"Bearer {self.api_key}"
            or headers.get("Sec-WebSocket-Protocol", "").endswith(f"api-key.{self.api_key}")
        )


class Relay:
    """Forwards a loopback port until `cut` breaks every connection with no goodbye."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            _hang_up(each)

    def close(self):
        _hang_up(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = (self._listener.accept()[0], socket.create_connection(self._target))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=_forward, args=pair, daemon=True).start()


def _forward(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
