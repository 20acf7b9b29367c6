"""Stands between a client and the server, and keeps what each of them sends."""

import json
import threading
from contextlib import contextmanager, suppress

from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

_GA_EVENT = TypeAdapter(RealtimeServerEvent)


class Tap:
    def __init__(self, target):
        self.from_client, self.from_server = [], []
        self._target = target

    def seen(self, kind):
        return [event for event in self.from_server if event["type"] == kind]

    def assert_valid_ga(self):
        assert self.seen("response.done")
        for event in self.from_server:
            _GA_EVENT.validate_python(event)

    def relay(self, client):
        wanted = ("authorization", "openai-beta")
        headers = [h for h in client.request.headers.raw_items() if h[0].lower() in wanted]
        url = self._target + client.request.path
        with connect(url, additional_headers=headers, proxy=None) as server:
            threading.Thread(target=_pass_on, args=(client, server, self.from_client)).start()
            _pass_on(server, client, self.from_server)


def _pass_on(source, sink, record):
    with suppress(ConnectionClosed):
        for frame in source:
            record.append(json.loads(frame))
            sink.send(frame)
    sink.close(1000 if source.close_code == 1000 else 1011)


@contextmanager
def tapped(server):
    tap = Tap(server.ws_url)
    with serve(tap.relay, "127.0.0.1", 0, max_size=None) as listener:
        tap.url = f"ws://127.0.0.1:{listener.socket.getsockname()[1]}"
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield tap
