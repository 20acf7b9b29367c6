"""Keeps an agent's reports on disk until its receiver has taken them."""

import hashlib
import hmac
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread
import filelock
import httpx

log = logging.getLogger(__name__)

_FIRST_RETRY_S = 1
_LAST_RETRY_S = 300
_ANSWER_S = 15


def signature(secret: str, sent_at: int, body: bytes) -> str:
    """The time is signed too, so that a receiver can refuse an old request that is played again."""
    digest = hmac.new(secret.encode(), f"{sent_at}.".encode() + body, hashlib.sha256).hexdigest()
    return f"t={sent_at},v1={digest}"


class Outbox:
    """Owns one folder, with a file for each report. The address is not stored: it may hold a key,
    and an operator who corrects it wants the waiting reports to follow."""

    def __init__(self, folder: Path, url: str, secret: str, client: httpx.AsyncClient) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.url = url
        self._folder = folder
        self._secret = secret
        self._client = client
        self._news = anyio.Event()

    async def add(self, report_id: str, body: bytes) -> None:
        def write() -> None:
            partial = self._folder / f"{time.time_ns()}-{report_id}.partial"
            with partial.open("wb") as file:
                file.write(body)
                file.flush()
                os.fsync(file.fileno())
            partial.rename(partial.with_suffix(".json"))

        await anyio.to_thread.run_sync(write)
        self._news.set()

    async def keep_delivering(self) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            self._news = anyio.Event()
            emptied = False
            try:
                # Workers share the folder. One of them sends at a time, so no report goes twice.
                with (
                    suppress(filelock.Timeout),
                    filelock.FileLock(self._folder / "lock", timeout=0),
                ):
                    emptied = await self._deliver_all()
            except OSError as error:
                log.warning("cannot use the reports in %s: %s", self._folder, error.strerror)
            with anyio.move_on_after(_LAST_RETRY_S if emptied else retry_s):
                await self._news.wait()
            retry_s = _FIRST_RETRY_S if emptied else min(2 * retry_s, _LAST_RETRY_S)

    async def _deliver_all(self) -> bool:
        """Oldest first. A report that the receiver refuses does not hold up those behind it."""
        refusal = ""
        for file in await anyio.to_thread.run_sync(lambda: sorted(self._folder.glob("*.json"))):
            try:
                with anyio.fail_after(_ANSWER_S):
                    status = await self._send(await anyio.Path(file).read_bytes())
            except (httpx.HTTPError, TimeoutError) as error:
                refusal = type(error).__name__
                break
            if httpx.codes.is_success(status):
                await anyio.Path(file).unlink()
            else:
                refusal = f"status {status}"
        if refusal:
            log.warning("on_call_end failed (%s); the reports wait in %s", refusal, self._folder)
        return not refusal

    async def _send(self, body: bytes) -> int:
        headers = {
            "User-Agent": "antiphon",
            "Content-Type": "application/json",
            "Antiphon-Signature": signature(self._secret, int(time.time()), body),
        }
        request = httpx.Request("POST", self.url, content=body, headers=headers)
        response = await self._client.send(request, stream=True, follow_redirects=False)
        await response.aclose()
        return response.status_code
