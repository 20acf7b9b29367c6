"""E-mail and web addresses, read so that a listener could write them down."""

import re

from antiphon.engine.tts.text.locales import Locale

_HOST = r"(?:[^\W_][\w-]{0,62}+\.){1,8}"
_EMAIL = re.compile(rf"(?:mailto:)?([\w.+'-]{{1,64}}+@{_HOST}[A-Za-z]{{2,24}}|@\w{{2,64}}+)")
_SITE = re.compile(
    rf"(?:https?://)?(?:www\.)?({_HOST}[a-z]{{2,24}}+(?::\d{{1,5}})?)([/?#]\S*+)?"
    r"|https?://([\w.:-]{1,260}+)([/?#]\S*+)?"
)
_NUMERIC_HOST = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}(?::\d{1,5})?")
_PLAIN_PATH = re.compile(r"[\w/.-]{0,40}")
# These have the shape of a site.
_NOT_A_SITE = re.compile(r"[\d.]++[a-z]{2,4}|\d++[ap]\.m|n\.º", re.IGNORECASE)


def read_address(text: str, locale: Locale) -> str | None:
    if _NUMERIC_HOST.fullmatch(text) and locale.english:
        return _spelled(text, locale)
    if email := _EMAIL.fullmatch(text):
        return None if re.fullmatch(r"@[\d_]+[a-z]{0,2}", text) else _spelled(email[1], locale)
    if _NOT_A_SITE.fullmatch(text) or not (site := _SITE.fullmatch(text)):
        return None
    host = site[1] or site[3]
    path = (site[2] or site[4] or "").rstrip("/")
    if _PLAIN_PATH.fullmatch(path):
        return _spelled(host + path, locale)
    # Nobody could take such a path down by ear, but the site alone would be another address.
    return f"{locale.words['page_on']} {_spelled(host, locale)}"


def _spelled(text: str, locale: Locale) -> str:
    def read(part: str) -> str:
        if part.isdecimal():
            return locale.digits(part)
        return locale.letter(part) if part in "aA" else locale.in_addresses.get(part, part)

    return " ".join(map(read, re.findall(r"\d+|(?:[^\W\d_]|')+|.", text)))
