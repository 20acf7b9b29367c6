"""Cuts the repetition off a decode that ran into its length cap."""


def without_loop(tokens: list[int]) -> list[int]:
    """Keeps what came before the loop, and one round of it."""
    for period in range(1, len(tokens) // 2 + 1):
        start = len(tokens) - period
        while start > 0 and tokens[start - 1] == tokens[start - 1 + period]:
            start -= 1
        if len(tokens) - start >= max(2 * period, 6):
            return tokens[: start + period]
    return tokens


def repeated_tokens(tokens: list[int]) -> int:
    """How many of the last tokens only repeat what came before them."""
    return len(tokens) - len(without_loop(tokens))
