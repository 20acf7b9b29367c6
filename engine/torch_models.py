"""Forwards to `runtime.torch_models` for `llm/`."""

from antiphon.engine.runtime.torch_models import *  # noqa: F403
