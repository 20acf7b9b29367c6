"""Guesses a reply's next tokens, which the model can check far faster than it can write them.

There are two sources. The reply to a partial transcript usually begins as the reply to the whole
turn will. And an answer often repeats runs of the question, the instructions or a tool's result.
"""

from collections.abc import Sequence

import numpy as np

FIRST_TOKENS = 10
"""How much of a reply is guessed while the caller talks. It is about the voice's first clause."""
_LONGEST_MATCH = 3
# If the reply's last 1, 2 or 3 tokens occurred earlier, this many that followed there are guessed.
_COPIED = {1: 3, 2: 5, 3: 7}
_RECENT = 64
"""A match of a single token counts only if it lies among this many of the latest."""


def carried_on(expected: Sequence[int], heard: Sequence[int], prompt: Sequence[int]) -> list[int]:
    """Brings a guess up to date with the words that the caller has said since it was made.

    `expected` is the reply to `heard`. To "What is the capital of", it may be "The capital of the
    world is". It repeats the caller as far as "capital of", and must invent the rest. If `prompt`
    now goes on with "France", the better guess is "The capital of France".
    """
    ending = list(heard[-2:])
    in_expected = _after_last(ending, expected)
    in_prompt = _after_last(ending, prompt[-_RECENT:])
    if not (in_expected and in_prompt):
        return list(expected)
    return [*expected[:in_expected], *prompt[-_RECENT:][in_prompt:]][:FIRST_TOKENS]


def _after_last(pair: list[int], tokens: Sequence[int]) -> int:
    ends = range(len(tokens), 1, -1)
    return next((end for end in ends if list(tokens[end - 2 : end]) == pair), 0)


def next_tokens(
    prompt: Sequence[int], written: Sequence[int], expected: Sequence[int]
) -> list[int]:
    """Guesses what follows `written`. `expected` is how an earlier try at this reply began.

    While the reply agrees with `expected`, the guess is the rest of that. Otherwise it is whatever
    followed the reply's last few tokens when they last occurred.
    """
    count = len(written)
    if count < len(expected) and list(written) == list(expected[:count]):
        return list(expected[count:])
    if not written:
        return []
    # The last match wins, so `expected` goes last: a reply that differs from it in one word then
    # finds it again. A guess never runs past a -1.
    text = np.array([*prompt, *written[:-1], -1, *(expected if count < len(expected) else ()), -1])
    ends = np.flatnonzero(text == written[-1])
    matched = 1
    while matched < min(_LONGEST_MATCH, count):
        longer = ends[text[ends - matched] == written[-1 - matched]]
        if not len(longer):
            break
        ends = longer
        matched += 1
    if not len(ends) or (matched == 1 and ends[-1] < len(text) - _RECENT):
        return []
    following: list[int] = text[ends[-1] + 1 :].tolist()
    return following[: min(_COPIED[matched], following.index(-1))]
