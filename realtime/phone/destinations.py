"""Where this server may send a call, and how often. Each call costs the operator money."""

import re
from collections import deque
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

import anyio
from pydantic import AfterValidator, Field

from antiphon.realtime.cluster.siblings import Siblings
from antiphon.realtime.errors import WireError

_NUMBER = re.compile(r"\+?\d{1,20}", re.ASCII)
# No parameters and no second @, so that the host which a pattern matches is the one that is called.
_SIP_ADDRESS = re.compile(
    r"sip:[\w.+~-]{1,64}@([a-z0-9.-]{1,128}|\[[0-9a-f:]{2,45}\])(:\d{1,5})?", re.ASCII | re.I
)
_WINDOW_S = 60


def plain_target(text: str) -> str:
    """A number without its punctuation, or a SIP address. Raises ValueError."""
    target = _without_punctuation(text)
    if not (_NUMBER.fullmatch(target) or _SIP_ADDRESS.fullmatch(target)):
        raise ValueError("give a number such as +15550100, or an address such as sip:desk@host")
    return target


Target = Annotated[str, Field(max_length=256), AfterValidator(plain_target)]


def _without_punctuation(text: str) -> str:
    text = text.strip()
    return text if text.startswith("sip:") else re.sub(r"^tel:|[ ().-]", "", text)


class Destinations:
    def __init__(self, patterns: Iterable[str], most_per_minute: int, siblings: Siblings) -> None:
        self._patterns = [_without_punctuation(pattern) for pattern in patterns]
        self._most_per_minute = most_per_minute
        self._siblings = siblings
        self._dialled_at: deque[float] = deque()
        siblings.answers["recent_dials"] = self._recent_dials

    def require_allowed(self, target: str) -> None:
        # * and ? are wildcards. The brackets of an IPv6 address stand for themselves.
        if not any(fnmatchcase(target, each.replace("[", "[[]")) for each in self._patterns):
            message = f"{target} is not among this server's --allow-numbers"
            raise WireError("number_not_allowed", message, status=403)

    async def count_one(self) -> None:
        """Raises WireError if the whole server has already dialled enough in the last minute."""
        # Counted before the others are asked, so that two processes cannot both take the last one.
        now = anyio.current_time()
        self._dialled_at.append(now)
        own = await self._recent_dials()
        elsewhere = [count for _, count in await self._siblings.ask_all("recent_dials")]
        if own + sum(elsewhere) > self._most_per_minute:
            self._dialled_at.remove(now)
            message = f"the server dials at most {self._most_per_minute} numbers a minute"
            raise WireError("too_many_dials", message, status=429)

    async def _recent_dials(self) -> int:
        while self._dialled_at and self._dialled_at[0] < anyio.current_time() - _WINDOW_S:
            self._dialled_at.popleft()
        return len(self._dialled_at)
