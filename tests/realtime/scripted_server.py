"""`antiphon serve` with scripted stages, for tests that need signals or the real log."""

import functools

from antiphon.cli.serve import serve
from antiphon.realtime import server
from tests.doubles.stages import replying

if __name__ == "__main__":
    server.serve = functools.partial(server.serve, load=replying("Swordfish is ready.").load)
    serve()
