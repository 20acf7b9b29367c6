"""Tells the operator, in one line, how well the chat model suits this machine."""

import logging

from antiphon.engine.settings import EngineSettings

log = logging.getLogger(__name__)

_LARGE_COST = 3.3
"""A token of the `cpu-large` model takes this many times as long as one of the default."""
_COMFORTABLE_S = 0.06
"""The six or so tokens before the first audio then take about a third of a second."""
_TOO_SLOW_S = 0.1
"""Speech needs four tokens a second, and the recognizer and the voice need the same cores."""


def report_speed(settings: EngineSettings, token_s: float) -> None:
    speed = f"the chat model writes {1 / token_s:.0f} tokens a second"
    is_default = settings.llm == EngineSettings.model_fields["llm"].default
    if token_s > _TOO_SLOW_S:
        remedy = "--llm-url" if is_default else "--profile cpu or --llm-url"
        log.warning("%s, too few to keep up with a call on this machine; try %s", speed, remedy)
    elif is_default and settings.device == "cpu" and token_s * _LARGE_COST < _COMFORTABLE_S:
        log.info("%s; this machine could run --profile cpu-large, which knows more", speed)
    else:
        log.info("%s", speed)
