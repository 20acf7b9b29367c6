"""`antiphon serve` with scripted stages, for tests that need signals or the real log."""

import functools
import sys

from antiphon.cli.main import main
from antiphon.realtime import supervisor
from tests.doubles.stages import replying

if __name__ == "__main__":
    supervisor.run = functools.partial(supervisor.run, load=replying("Swordfish is ready.").load)
    main(["serve", *sys.argv[1:]])
