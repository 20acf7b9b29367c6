"""Follows a call's transfers. After our REFER, the far end calls the target and reports back."""

import anyio

from antiphon.realtime.phone.sip.leg import Leg

_TIMED_OUT = 408


class Referral:
    """One request to transfer the call, and what has become of it."""

    def __init__(self) -> None:
        self.is_awaited = True
        """Once this is false, the caller has been told that the transfer failed, or has gone."""
        self._status: int | None = None
        self._reported = anyio.Event()

    async def make(self, leg: Leg, uri: str, ring_s: float) -> int:
        """Returns the SIP status of the far end's call to `uri`, or of its refusal to try."""
        headers = {"Refer-To": f"<{uri}>", "Referred-By": f"<{leg.dialog.local_uri}>"}
        try:
            status = (await leg.request("REFER", headers)).status_code
            if status < 300:
                status = _TIMED_OUT
                with anyio.move_on_after(ring_s):
                    await self._reported.wait()
            return self._status or status
        finally:
            self.is_awaited = False

    def report(self, status: int) -> None:
        """The first final status counts."""
        self._status = self._status or status
        self._reported.set()
