"""Puts a word that the caller has spelled in the place of the one that was misheard. Pure.

By now the letters have been joined, so a spelled word is one in capitals.
"""

import re
from difflib import SequenceMatcher

_SPELLED = re.compile(r"\b[A-Z]{3,30}\b")
_SAYS_IT_IS_SPELLED = re.compile(r"\bspel[lt]", re.I)
_NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+){0,3}\b(?!')")
_ALIKE = 0.6


def respelled(said: str, given: str | None, before: str | None) -> str | None:
    """The name after these words, or None if they spell none of it.

    `given` is the name that was found in the words, and `before` the one that the form had.
    """
    spelled = _SPELLED.findall(said)
    # Capitals in a question are an abbreviation, and a whole message in capitals is only shouted.
    if not spelled or said.endswith("?") or (said.isupper() and " " in said):
        return None
    heard = [word for word in re.findall(r"[^\s,]+", given or "") if word not in spelled]
    heard = [word for word in heard if word[0].isupper()] or _said_aloud(said, spelled[0])
    name = heard or (before or "").split()
    original = list(name)
    for word in spelled:
        closest = max(name, key=lambda each: _likeness(each, word), default="")
        is_given = word in (given or "")
        if _likeness(closest, word) < _ALIKE:
            # In "Sam, R E Y E S" the caller spells a further name, and corrects nothing.
            if is_given and not (name and _corrects(said, word, bool(heard))):
                name.append(word.title())
                continue
            if not (name and (is_given or _SAYS_IT_IS_SPELLED.search(said))):
                continue
        if closest.upper() != word:
            name[name.index(closest)] = word.title()
    return " ".join(name) if name != original or (name and given) else None


def _said_aloud(said: str, spelled: str) -> list[str]:
    """The name in "Shivon Kelly, that's SIOBHAN", if only its spelling was found."""
    names = (name.split() for name in _NAME.findall(said))
    return next((n for n in names if max(_likeness(word, spelled) for word in n) >= _ALIKE), [])


def _corrects(said: str, word: str, beside_a_name: bool) -> bool:
    """Whether a spelling that is unlike every word of the name is still meant to replace one."""
    if re.search(rf"(spel[lt]\w*|that's|no,?)( it's)?,? {word}", said, re.I):
        return True
    return not (beside_a_name or re.search(r"\b(last|sur|family|second) ?name", said, re.I))


def _likeness(heard: str, spelled: str) -> float:
    return SequenceMatcher(None, heard.upper(), spelled).quick_ratio()
