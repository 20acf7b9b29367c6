"""Keeps a model's reasoning out of what is spoken."""

import regex

OPENING_TAG = "<think>"

_NAMES = "(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|seed:think)"
# After the plain tags come the forms of Mistral, Kimi, OpenThinker, gpt-oss and Gemma.
_TAG = regex.compile(
    rf"""(?P<opening> <{_NAMES}> | \[THINK\] | ◁think▷ | <\|begin_of_thought\|>
                    | <\|channel\|>analysis | <\|channel>thought )
       | </{_NAMES}> | \[/THINK\] | ◁/think▷ | <\|end_of_thought\|>
       | <\|channel\|>final<\|message\|> | <channel\|>""",
    regex.VERBOSE | regex.IGNORECASE,
)


class ReasoningFilter:
    """Passes a reply's text on, less what stands between reasoning tags."""

    def __init__(self, unopened: bool = False, under_way: bool = False) -> None:
        """With `unopened`, the reply may start in mid-reasoning, since some templates put the
        opening tag in the prompt. Its text is then held back until a closing tag or the end.

        Leading space is dropped, unless the reply is already `under_way`.
        """
        self._unopened = unopened
        self._depth = 0
        """How many reasoning tags are open."""
        self._held = ""
        """Text that is speech unless a closing tag follows it."""
        self._partial_tag = ""
        self._speaking = under_way
        self.saw_lone_close = False

    def push(self, delta: str) -> str:
        text = self._partial_tag + delta
        self._partial_tag = ""
        start = 0
        for tag in _TAG.finditer(text, partial=True):
            self._hold(text[start : tag.start()])
            start = tag.end()
            if tag.partial:
                self._partial_tag += tag[0]
            elif tag["opening"]:
                self._depth += 1
            else:
                self._close()
        self._hold(text[start:])
        return "" if self._unopened else self._release()

    def finish(self) -> str:
        """Returns the text that was held back and has proved to be speech."""
        self._hold(self._partial_tag)
        return self._release()

    def _hold(self, text: str) -> None:
        if not self._depth:
            self._held += text

    def _close(self) -> None:
        if self._depth:
            self._depth -= 1
        else:
            self.saw_lone_close = True
            self._held = ""
        self._unopened = False

    def _release(self) -> str:
        speech = self._held if self._speaking else self._held.lstrip()
        self._held = ""
        self._speaking |= bool(speech)
        return speech
