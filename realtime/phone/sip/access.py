"""Decides who may call: by address, or by a password."""

import hmac
import secrets
import time
from collections.abc import Collection
from ipaddress import ip_address

from aiosipua import AuthChallenge, SipDigestAuth, parse_auth
from aiosipua.auth import build_credentials

from antiphon.realtime.phone.sip.endpoint import Incoming
from antiphon.realtime.settings import ServerSettings

_REALM = "antiphon"
_NONCE_S = 30


def login_of(settings: ServerSettings) -> SipDigestAuth | None:
    user, password = settings.sip_user, settings.sip_password
    return SipDigestAuth(user, password.get_secret_value()) if user and password else None


class Access:
    def __init__(self, settings: ServerSettings) -> None:
        self.server_addresses: Collection[str] = ()
        self._networks = settings.sip_allow
        # With a trunk, the password is the trunk's and can run up a bill. So callers are not asked
        # for it, which would let a stranger try one guess after another.
        self._login = None if settings.sip_server else login_of(settings)
        # Having no guard at all is allowed by the settings only on a loopback address.
        self._is_open = not (self._networks or self._login or settings.sip_server)
        self._key = secrets.token_bytes(32)

    @property
    def asks_for_password(self) -> bool:
        return self._login is not None

    def admits(self, incoming: Incoming) -> bool:
        """Whether the sender may call. One who may not is sent a refusal or a challenge."""
        host = incoming.source[0]
        is_listed = any(ip_address(host) in network for network in self._networks)
        if self._is_open or is_listed or host in self.server_addresses:
            return True
        if self._login is None:
            incoming.refuse(403)
            return False
        period = int(time.time() // _NONCE_S)
        nonces = [self._nonce(incoming, period - age) for age in (0, 1)]
        if _proves(incoming, self._login, nonces):
            return True
        challenge = f'Digest realm="{_REALM}", nonce="{nonces[0]}", qop="auth", algorithm=MD5'
        incoming.refuse(401, {"WWW-Authenticate": challenge})
        return False

    def _nonce(self, incoming: Incoming, period: int) -> str:
        """Nothing is kept for a challenge. Its answer fits one call from one address, briefly."""
        subject = f"{period} {incoming.source[0]} {incoming.request.call_id}"
        return hmac.new(self._key, subject.encode(), "sha256").hexdigest()[:32]


def _proves(incoming: Incoming, login: SipDigestAuth, nonces: list[str]) -> bool:
    request = incoming.request
    given = parse_auth(request.get_header("Authorization") or "", credentials=True).params
    if given.get("nonce") not in nonces:
        return False
    challenge = AuthChallenge("Digest", {"realm": _REALM, "nonce": given["nonce"], "qop": "auth"})
    right = build_credentials(
        login,
        challenge,
        request.method,
        given.get("uri", ""),
        nonce_count=int(given.get("nc", "1"), 16),
        cnonce=given.get("cnonce", ""),
    )
    assert right
    return hmac.compare_digest(
        right.params["response"].encode(), given.get("response", "").encode()
    )
