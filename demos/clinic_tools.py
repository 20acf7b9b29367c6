"""The tools of clinic.toml."""

import asyncio
from typing import Annotated

Day = Annotated[str, "The day of the week"]


async def find_time(day: Day) -> str:
    """Look for a free appointment time on a day."""
    await asyncio.sleep(3)  # A real clinic would ask its calendar here.
    return f"{day} at 10:30 is free."


async def book_appointment(day: Day, phone: Annotated[str, "The caller's phone number"]) -> str:
    """Book the appointment."""
    return f"The appointment is booked for {day} at 10:30."
