"""The agent's tools. A function's signature and docstring tell the model how to call it."""

from typing import Annotated


def book_room(
    day: Annotated[str, "The day of the week"], nights: Annotated[int, "The number of nights"]
) -> str:
    """Book a room."""
    # A real hotel would write to its calendar here.
    return f"A room is booked from {day}, for {nights} nights."
