"""The real server on scripted stages, in a thread, since Playwright's calls block."""

import socket
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace

from anyio.from_thread import start_blocking_portal

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import FormField, FormState, Usage
from tests.doubles.receptionist import Receptionist
from tests.doubles.stages import LevelVoice, Script
from tests.realtime.agents.helpers import call_of
from tests.realtime.sockets import serving

KEY = "key"
MARKUP = '<img src=x onerror="window.ran = true">'


class Model(Receptionist):
    """Fails, reads a form back or calls a tool when it is told to, and otherwise only talks."""

    async def generate(self, request, due):
        match request.messages[-1].text:
            case "Fail.":
                raise StageError("the model broke")
            case "Book.":
                yield FormState("confirming", "book", (FormField("name", MARKUP),))
                yield "Sure?"
            case "Yes.":
                yield call_of("book")[0]
                yield Usage()
            case _:
                self.requests.append(request)
                yield await anext(Receptionist().generate(replace(request, tools=()), due))


class Voices(LevelVoice):
    voices = (SimpleNamespace(name="level"), SimpleNamespace(name="other"))
    used = None

    def speak(self, text, options, due=None):
        self.used = options.voice
        return super().speak(text, options, due)


@contextmanager
def running(script, **settings):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(serving(script, **settings)) as server,
    ):
        server.page_url = f"http://127.0.0.1:{server.port}"
        yield server
        portal.call(server.app.state.switchboard.drain)
    # As at the end of a process, the connections that the browser keeps open are closed too.
    for connection in server.connections():
        with (
            suppress(OSError),
            socket.fromfd(connection.fd, connection.family, connection.type) as held,
        ):
            held.shutdown(socket.SHUT_RDWR)


@contextmanager
def recording(folder, **settings):
    """A server with a key, which several tests can share."""
    script = Script(Model(), voice=Voices())
    with running(script, api_key=KEY, record_dir=folder, drain_s=0, **settings) as server:
        server.script, server.folder = script, folder
        yield server
