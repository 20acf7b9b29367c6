"""Who may take over a duplex call after its socket has dropped."""

import secrets

from antiphon.realtime.errors import WireError


class ResumeTokens:
    """Owns a call's resume token, and the count of sockets that have been attached to it.

    A resume replaces the token. The client learns the new one only from `session.resumed`, which a
    second drop can lose, so the used token stays valid until the new socket sends something.
    """

    def __init__(self) -> None:
        self.current = secrets.token_urlsafe(24)
        self.generation = 1
        """Only the socket of the newest generation is served."""
        self._used: str | None = None

    def check(self, token: str) -> None:
        valid = filter(None, (self.current, self._used))
        if not any(secrets.compare_digest(each.encode(), token.encode()) for each in valid):
            raise WireError("invalid_resume_token", "the resume token is wrong or has been used")

    def rotate(self, used: str) -> None:
        self._used = used
        self.current = secrets.token_urlsafe(24)
        self.generation += 1

    def confirm_delivery(self) -> None:
        self._used = None
