"""Guesses a reply's next tokens, which the model can check far faster than it can write them.

There are two sources. A reply to most of a request usually opens as the reply to all of it will.
And a spoken answer repeats runs of the question, the instructions or a tool's result.
"""

from collections.abc import Sequence

import numpy as np

FIRST_TOKENS = 10
"""About what the voice needs for its first clause."""
_LONGEST_MATCH = 3
# How far a copy is trusted, by the number of tokens that match before it.
_COPIED = {1: 3, 2: 5, 3: 7}
_RECENT = 64
"""One token alone is a hint only among this many of the latest."""


def carried_on(expected: Sequence[int], heard: Sequence[int], prompt: Sequence[int]) -> list[int]:
    """A draft that repeated the request up to the last of the `heard` tokens had run out of words
    to repeat. The real reply will go on with those that `prompt` has gained since."""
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
    """`expected` is how an earlier draft of this reply began."""
    count = len(written)
    if count < len(expected) and list(written) == list(expected[:count]):
        return list(expected[count:])
    if not written:
        return []
    # The draft goes last, so that a reply which differs from it in one word finds it again.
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
