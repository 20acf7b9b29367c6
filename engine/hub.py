"""Forwards to `runtime.hub` for `llm/`."""

from antiphon.engine.runtime.hub import *  # noqa: F403
