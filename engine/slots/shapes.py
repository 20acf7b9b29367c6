"""Fits batches of any size into the few shapes that have graphs."""

from collections.abc import Iterator, Sequence


def sizes(least: int, most: int, factor: int = 2) -> list[int]:
    """From `least`, each `factor` times the one before, and then `most`."""
    return [least, *sizes(least * factor, most, factor)] if least < most else [most]


def padded(size: int, choices: Sequence[int]) -> int:
    """The first of `choices` that has room, or `size` itself if none has."""
    return next((each for each in choices if each >= size), size)


def batches(widths: Sequence[int], most_tokens: int, most_rows: int) -> Iterator[list[int]]:
    """Groups rows, by index, so that a group padded to its widest has `most_tokens` at most.

    A row that is wider than that goes alone.
    """
    waiting = sorted(range(len(widths)), key=lambda at: -widths[at])
    while waiting:
        count = max(1, min(most_rows, most_tokens // widths[waiting[0]]))
        yield waiting[:count]
        waiting = waiting[count:]
