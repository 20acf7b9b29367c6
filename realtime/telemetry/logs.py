"""Structured logs. They hold ids, outcomes and times, and never keys, audio or what was said."""

import json
import logging
import re
from contextvars import ContextVar

from antiphon.engine.jobs import Failure
from antiphon.engine.session import outputs

log = logging.getLogger("antiphon.session")

session_id: ContextVar[str | None] = ContextVar("session_id", default=None)
traceparent: ContextVar[str] = ContextVar("traceparent", default="")
"""The W3C header of the request in hand. A call that it opens joins the client's trace."""

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def configure(level: str, style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(style))
    # Libraries stay at warnings: their own debug lines would hold URLs, headers and frames.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("antiphon").setLevel(level.upper())


def log_output(output: outputs.Output) -> None:
    match output:
        case outputs.TurnTiming(response_id, stages):
            times = {f"{stage}_ms": round(seconds * 1000) for stage, seconds in stages.items()}
            log.info("reply began", extra={"response_id": response_id, **times})
        case outputs.ResponseDone(response_id, outcome):
            log.info("response ended", extra={"response_id": response_id, "outcome": outcome})
        case outputs.OverlapDecided(response_id, action, reason):
            fields = {"response_id": response_id, "action": action, "reason": reason}
            log.debug("overlap", extra=fields)
        case Failure(_, message):
            log.warning("%s", message)


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        fields = {"session_id": session_id.get()} if session_id.get() else {}
        fields |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._json:
            head = {
                "time": record.created,
                "level": record.levelname.lower(),
                "logger": record.name,
            }
            body = {"message": record.getMessage(), **({"exception": trace} if trace else {})}
            return json.dumps(head | body | fields, default=str)
        pairs = "".join(f" {name}={value}" for name, value in fields.items())
        line = f"{self.formatTime(record)} {record.levelname} {record.getMessage()}{pairs}"
        # A message may quote a client. Only a new record starts at the left margin.
        return "\n  ".join(map(_escaped, [line, *(trace.split("\n") if trace else ())]))


def _escaped(text: str) -> str:
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)
