"""Finds e-mail addresses, written or spoken."""

import re
from collections.abc import Iterator

from antiphon.engine.language.values.mention import Kind, Mention, before
from antiphon.engine.language.values.numbers import SMALL, value_of

_SIGNS = {"dot": ".", "underscore": "_", "dash": "-", "hyphen": "-", "plus": "+", "at": "@"}
_WORD = r"[a-z\d][a-z\d_%+-]{0,63}+"
# Words run together only if spelled out or numbers, or "it is sam" would all be the name.
_NAME = rf"(?:(?:[a-z] ){{2,30}})?{_WORD}(?: (?:{SMALL}|zero\b|\d{{1,6}}\b)){{0,6}}+"
_SIGN = r"(?:\.| (?:dot|underscore|dash|hyphen|plus) )"
_ADDRESS = re.compile(
    rf"(?<![\w'.%+-])(?P<name>{_NAME}(?:{_SIGN}{_NAME}){{0,5}})(?P<at> ?@ ?|,? at )"
    rf"(?:[a-z] |hot ){{0,20}}{_WORD}(?:{_SIGN}{_WORD}){{0,4}}(?:\.| dot )[a-z]{{2,12}}\b"
    r"(?!@| at \w{1,30} dot )"
)
# "Find us at example.com" names a website.
_NOT_NAMES = "me us it them you online look is are was website site available found book".split()


def find_emails(text: str) -> Iterator[Mention]:
    at = 0
    while match := _ADDRESS.search(text, at):
        if "@" not in match["at"] and (
            match["name"] in _NOT_NAMES or before("www", text, match.end("at"))
        ):
            at = match.end("at")
            continue
        at = match.end()
        words = re.sub(
            r"(?<=[a-z])-(?=[a-z]\b)(?<!\w\w-)", "", match[0].replace(",", "")
        )  # "s-a-m"
        words = re.sub(rf"(?<= )(?:{SMALL}|zero)(?= )", lambda n: str(value_of(n[0])), words)
        address = "".join(_SIGNS.get(word, word) for word in words.split())
        lead = before("(?:is|it's) (?!just|um|uh|actually)([a-z]{1,20})", text, match.start())
        if " " not in match[0]:
            yield Mention(Kind.EMAIL, *match.span(), (match[0],))
        elif lead:  # In "it's john smith at...", the name probably starts at "john".
            yield Mention(Kind.EMAIL, lead.start(1), match.end(), (lead[1] + address, address))
        else:
            yield Mention(Kind.EMAIL, *match.span(), (address,))
