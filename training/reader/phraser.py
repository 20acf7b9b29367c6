"""Puts a caller's and an agent's lines together from the model-written fragments in `wording/`."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from antiphon.engine.forms.reader import questions as q
from training.reader.values import Values

WORDING = Path(__file__).with_name("wording")


@dataclass
class Said:
    """A message as it is put together, and what it says of each slot."""

    text: str = ""
    values: dict[str, object] = field(default_factory=dict)
    """A span, a flag's truth, or an option."""
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Where an option is said."""

    def add(self, words: str, slot: str = "", value: object = None, shown: str = "") -> "Said":
        """`shown` takes the place of {} in `words`. With no `value`, its span is the value."""
        if self.text[-1:] in (".", "?", "!"):
            words = words[:1].upper() + words[1:]
        joint = " " if self.text and words[:1] not in ",.?!" else ""
        start = len(self.text) + len(joint) + words.find("{}")
        if slot:
            self.values[slot] = (start, start + len(shown)) if value is None else value
            if shown:
                self.spans[slot] = (start, start + len(shown))
        self.text += joint + words.replace("{}", shown)
        return self

    def end(self, mark: str = ".") -> "Said":
        return self if self.text[-1:] in (".", "?", "!", "") else self.add(mark)


class Phraser:
    """Has the words of every business, and speaks of one business and tool at a time."""

    def __init__(self, pools: dict[str, list[str]], random: Random) -> None:
        self._random = random
        self._values = Values(pools, random)
        self._talk, self._families, sentences = {}, {}, {}
        for path in sorted(WORDING.glob("*.toml")):
            table = tomllib.loads(path.read_text("utf-8"))
            if path.stem.startswith("services"):
                self._families |= table
            elif path.stem.startswith("talk"):
                self._talk |= table
            elif path.stem.startswith("sentences"):
                sentences |= table
        for name, tools in sentences.items():
            for tool, lines in tools.items():
                self._families[name]["tools"][tool] |= lines
        # The families without whole sentences hold the roles that most businesses share.
        self._weights = [1 if name in sentences else 4 for name in self._families]
        self._tools = [tool for each in self._families.values() for tool in each["tools"].values()]

    def _pick_a_tool(self) -> None:
        self._family = self._random.choices(list(self._families.values()), self._weights)[0]
        self._slots = self._family.get("slots", {})
        self._tool = self._random.choice(list(self._family["tools"].values()))
        self._own = self._shuffled(self._tool["slots"].split())
        if self._chance(0.25):
            # Flags are few, and the hardest to learn.
            self._own.sort(key=lambda name: self._slots[name]["kind"] != "flag")

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _shuffled(self, items) -> list:
        return self._random.sample(list(items), len(items))

    def _one(self, alternatives: str) -> str:
        return self._random.choice(" ".join(alternatives.split()).split(" | ")).strip(" |")

    def _line(self, kind: str) -> str:
        return self._one(self._talk[kind])

    def _title(self, thing: dict) -> str:
        about = self._one(thing["about"]) if self._chance(0.85) else ""
        if thing.get("kind") == "duration" and self._chance(0.4):
            return q.titled(self._one("minutes | hours | seconds | days | nights"), about)
        return q.titled(self._one(thing["names"]), about)

    def _listed_tool(self, kind: str) -> str:
        return q.titled(*self._line(kind).split(": ", 1))

    def _other_tool(self) -> dict:
        siblings = [tool for tool in self._family["tools"].values() if tool is not self._tool]
        strangers = [tool for tool in self._tools if tool not in self._family["tools"].values()]
        return self._random.choice(siblings if siblings and self._chance(0.7) else strangers)

    def _say(self, said: Said, name: str, style: str = "phrase", frame: str = "") -> Said:
        """Adds a value of this slot, as a "phrase", as a sentence ("tell"), or in `frame`."""
        slot = self._slots[name]
        if slot["kind"] == "flag":
            truth = self._chance(0.5)
            key = ("tell_" if style == "tell" else "") + ("yes" if truth else "no")
            return said.add(self._one(slot[key]), name, truth)
        frame = frame or self._one(slot[style])
        if slot["kind"] == "choice":
            option = self._random.choice(list(slot["options"]))
            return said.add(frame, name, option, self._one(slot["options"][option]))
        if "implied" in slot and style == "phrase" and self._chance(0.25):
            count = self._random.choice(list(slot["implied"]))
            return said.add(self._one(slot["implied"][count]), name, count)
        source = slot["values"] if slot["kind"] == "text" else f"@{slot['kind']}"
        source = self._one(source)
        shown = self._values.draw(source[1:]) if source.startswith("@") else source
        said.add(frame, name, shown=shown)
        if source == "@city" and said.text.endswith(shown) and self._chance(0.12):
            said.add(f", {self._values.draw('state')}")
        return said

    def _sentence(self, said: Said, kind: str, share: float = 0.65) -> Said | None:
        """Adds one of the tool's whole sentences, this often, if it has any."""
        if kind not in self._tool or not self._chance(share):
            return None
        said.text += " " * bool(said.text)
        for at, piece in enumerate(re.split(r"{(.*?)}", self._one(self._tool[kind]))):
            marked = re.fullmatch(r"(\w+)(?:([+-])|=(.*?)):(.*)", piece) if at % 2 else None
            start = len(said.text)
            if marked:
                name, sign, option, piece = marked.groups()
                said.values[name] = sign == "+" if sign else option
            elif at % 2:
                name, value = piece, self._say(Said(), piece, "tell", "{}")
                piece, given = value.text, value.values[name]
                shift = isinstance(given, tuple)
                said.values[name] = (start + given[0], start + given[1]) if shift else given
                said.spans[name] = (start, start + len(piece))
            said.text += piece
        return said

    def _phrases(self, said: Said, names: list[str]) -> Said:
        for name in names:
            if said.values and self._chance(0.25):
                said.add(self._one(", | and | , and"))
            self._say(said, name)
        return said

    def _read_back_text(self, names: list[str]) -> Said:
        if whole := self._sentence(Said(), "read_back"):
            return whole
        frame = self._line(self._one("read_back | read_back | about_to"))
        opening, _, closing = frame.partition("{}")
        said = Said()
        if self._chance(0.25) and names:
            said.add(self._line("details"))
            closing = ""
        else:
            said.add(f"{opening}{self._one(self._tool['do'])}")
        if self._chance(0.15):
            for name in names:
                label = q.words_of(self._one(self._slots[name]["names"]))
                frame = self._one(f"{label}: {{}} | the {label} is {{}}")
                self._say(said if said.text.endswith(":") else said.end(), name, frame=frame)
        else:
            self._phrases(said, names)
        if closing.strip():
            said.add(closing.strip())
        if "?" not in said.text and self._chance(0.5):
            said.end().add(self._line("check"))
        return said.end()

    def _offer_text(self) -> Said:
        """The agent tells of something that a search has found."""
        tool = self._tool
        self._tool = next((t for t in self._family["tools"].values() if "offer" in t), tool)
        whole = self._sentence(Said(), "offer")
        self._tool = tool
        if whole:
            return whole
        said = Said().add(self._line("found"))
        self._phrases(said, self._shuffled(self._slots)[: self._random.randint(1, 3)])
        return said.end().add(self._line("how_about")) if self._chance(0.4) else said.end()

    def _ask(self, name: str) -> str:
        slot = self._slots[name]
        if slot["kind"] == "choice" and self._chance(0.3):
            return f"{self._one(slot['ask'])} {' or '.join(slot['options'])}?".replace("_", " ")
        if slot["kind"] != "flag" and self._chance(0.2):
            return f"What is the {q.words_of(self._one(slot['names']))}?"
        return self._one(slot["ask"])

    def _field_question(self) -> tuple[str, list[dict]]:
        fields = self._random.sample(
            list(self._talk["fields"].values()), self._random.choice((1, 1, 2))
        )
        if self._chance(0.4):
            nouns = " and ".join(self._one(each["noun"]) for each in fields)
            return self._line("tell_me").replace("{}", nouns), fields
        return " ".join(self._one(each["ask"]) for each in fields), fields

    def _earlier_line(self) -> str:
        if self._chance(0.35):
            return ""
        if self._chance(0.3):
            return self._offer_text().text
        return self._line(self._one("greeting | anything_else | claims | no_claims"))
