"""Requests to a carrier's REST API. Each raises LineFailure."""

from typing import Any
from urllib.parse import quote

import httpx

from antiphon.realtime.phone.carriers.known import TWILIO, Carrier
from antiphon.realtime.phone.line import LineFailure
from antiphon.realtime.settings import ServerSettings

_SHORTEST_RING_S = 5
_LONGEST_TELNYX_RING_S = 120


class Rest:
    def __init__(
        self, carrier: Carrier, settings: ServerSettings, client: httpx.AsyncClient | None
    ) -> None:
        self._is_twilio = carrier is TWILIO
        self._settings = settings
        self._client = client

    @property
    def has_call_control(self) -> bool:
        return not self._is_twilio and self._settings.telnyx_api_key is not None

    @property
    def ring_s(self) -> int:
        """`--ring-s`, within the range that the carrier takes."""
        ring_s = max(_SHORTEST_RING_S, self._settings.ring_s)
        return ring_s if self._is_twilio else min(ring_s, _LONGEST_TELNYX_RING_S)

    async def dial(self, target: str, markup: str, status_url: str) -> str | None:
        """Returns the carrier's id for the call."""
        settings = self._settings
        fields = {"To": target, "From": settings.phone_number, "StatusCallback": status_url}
        own = {} if self._is_twilio else {"ApplicationSid": settings.telnyx_application_sid}
        answer = await self._to_calls("", markup, fields | own | {"Timeout": self.ring_s})
        call_sid = answer.get("sid") or answer.get("call_sid")
        return call_sid if isinstance(call_sid, str) else None

    async def redirect(self, call_sid: str, markup: str) -> None:
        await self._to_calls(f"/{quote(call_sid, safe='')}", markup, {})

    async def cancel(self, call_sid: str) -> None:
        await self._to_calls(f"/{quote(call_sid, safe='')}", None, {"Status": "completed"})

    async def command(self, call_control_id: str, action: str, **fields: Any) -> None:
        """For a call that Telnyx's Call Control steers."""
        path = f"/v2/calls/{quote(call_control_id, safe='')}/actions/{action}"
        await self._to_telnyx(path, json=fields)

    async def _to_calls(
        self, call: str, markup: str | None, fields: dict[str, Any]
    ) -> dict[str, Any]:
        settings = self._settings
        if markup:
            fields = fields | {"Twiml" if self._is_twilio else "Texml": markup}
        if not self._is_twilio:
            if not settings.telnyx_account_sid:
                raise LineFailure("unreachable", "the server has no --telnyx-account-sid")
            path = f"/v2/texml/Accounts/{settings.telnyx_account_sid}/Calls{call}"
            return await self._to_telnyx(path, json=fields)
        if not ((account := settings.twilio_account_sid) and settings.twilio_auth_token):
            raise LineFailure("unreachable", "the server has no --twilio-account-sid, or no token")
        url = (
            f"{settings.twilio_api_url.rstrip('/')}/2010-04-01/Accounts/{account}/Calls{call}.json"
        )
        login = (account, settings.twilio_auth_token.get_secret_value())
        return await self._post(url, data=fields, auth=login)

    async def _to_telnyx(self, path: str, **body: Any) -> dict[str, Any]:
        if not (key := self._settings.telnyx_api_key):
            raise LineFailure("unreachable", "the server has no --telnyx-api-key")
        headers = {"Authorization": f"Bearer {key.get_secret_value()}"}
        url = self._settings.telnyx_api_url.rstrip("/") + path
        return await self._post(url, headers=headers, **body)

    async def _post(self, url: str, **request: Any) -> dict[str, Any]:
        assert self._client
        try:
            response = await self._client.post(url, **request)
        except httpx.HTTPError as error:
            raise LineFailure("unreachable", f"{type(error).__name__} from the carrier") from None
        if not response.is_success:
            # The body may repeat the markup, which holds the stream's token.
            raise LineFailure("unreachable", f"status {response.status_code} from the carrier")
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            return {}
