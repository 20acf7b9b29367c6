"""One line of the doctor's report."""

from dataclasses import dataclass
from enum import Enum


class Verdict(Enum):
    OK = "ok"
    WARN = "warn"
    """The server will start, but something will be worse or missing."""
    FAIL = "FAIL"


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    fact: str
    remedy: str = ""


def warn_if(condition: bool) -> Verdict:
    return Verdict.WARN if condition else Verdict.OK
