"""Forwards to `runtime.onnx_session` for `llm/`."""

from antiphon.engine.runtime.onnx_session import *  # noqa: F403
