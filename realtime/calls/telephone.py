"""What can be done to a call only because it is on a telephone line."""

from typing import Protocol

TRANSFER_APOLOGY = "Sorry, I couldn't put you through."
KEYS = r"^[0-9*#A-D]{1,32}$"


class Telephone(Protocol):
    """Both methods raise WireError."""

    async def transfer(self, target: str, apology: str = TRANSFER_APOLOGY) -> None:
        """Lets the reply in progress finish, and hands the caller over, which ends the call.

        If that fails, the caller is still on the line and hears the apology.
        """

    async def press(self, keys: str) -> None: ...
