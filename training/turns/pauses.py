"""Reads pauses from other people's conversations, each marked by whether the speaker went on."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from random import Random

from antiphon.engine.config import Phrases
from antiphon.engine.language.words import closing_question, is_question, words_of
from antiphon.engine.turns.intent import Vocabulary
from training.reader.public import snips_requests

ENGLISH = Vocabulary.of(Phrases(), "en")
SHORTEST_S = 0.25
LONGEST_S = 2.5
"""Whoever goes on after a longer pause had probably finished, and nobody answered."""
_INTERVAL = re.compile(r'xmin = ([\d.]+)\s+xmax = ([\d.]+)\s+text = "(.*)"')


@dataclass(frozen=True)
class Pause:
    source: str
    talk: int
    """The conversation's number. A whole conversation is either fitted on or kept unseen."""
    text: str
    """The turn so far."""
    question: str
    went_on: bool
    length_s: float | None = None
    """Until the speaker went on, if they did and the source has times."""


@dataclass(frozen=True)
class _Stretch:
    start_s: float
    end_s: float
    speaker: str
    text: str


def primock(folder: Path) -> Iterator[Pause]:
    """Mock consultations by telephone, in the order spoken. The source is the speaker's role."""
    for talk, path in enumerate(sorted(folder.glob("transcripts/*_patient.TextGrid"))):
        doctor = path.with_name(path.name.replace("patient", "doctor"))
        stretches = [*_stretches(path, "patient"), *_stretches(doctor, "doctor")]
        yield from _pauses(sorted(stretches, key=lambda each: each.start_s), talk)


def _stretches(path: Path, speaker: str) -> Iterator[_Stretch]:
    for start, end, marked in _INTERVAL.findall(path.read_text("utf-8")):
        if words_of(text := " ".join(re.sub(r"<[^>]*>", "", marked).split())):
            yield _Stretch(float(start), float(end), speaker, text)


def _pauses(stretches: list[_Stretch], talk: int) -> Iterator[Pause]:
    # A listener's "mm-hm" takes no turn, but the same word after a question is an answer.
    kept: list[_Stretch] = []
    for each in stretches:
        over_other = kept and kept[-1].speaker != each.speaker
        only_listens = not ENGLISH.content(words_of(each.text), ENGLISH.phrases.backchannels)
        following = next((s for s in stretches if s.start_s > each.start_s), each)
        takes_over = following.speaker == each.speaker
        if not (over_other and only_listens and not is_question(kept[-1].text) and not takes_over):
            kept.append(each)
    turn, question = "", ""
    for this, following in pairwise(kept):
        turn = f"{turn} {this.text}".strip()
        gap_s = following.start_s - this.end_s
        if following.speaker == this.speaker:
            if SHORTEST_S <= gap_s <= LONGEST_S:
                yield Pause(this.speaker, talk, _as_recognized(turn), question, True, gap_s)
            continue
        # Someone who was talked over has not shown whether they had finished.
        if gap_s > -SHORTEST_S:
            yield Pause(this.speaker, talk, _as_recognized(turn), question, False)
        turn, question = "", closing_question(turn)


def star(folder: Path, talks: int) -> Iterator[Pause]:
    """Typed bookings and enquiries. The end of each of a user's sentences counts as a pause."""
    paths = sorted(folder.glob("dialogues/*.json"), key=lambda path: int(path.stem))
    for talk, path in enumerate(paths[:: max(1, len(paths) // talks)]):
        question = ""
        for event in json.loads(path.read_bytes())["Events"]:
            text = " ".join(event.get("Text", "").split())
            if event["Agent"] == "Wizard" and event["Action"] in ("utter", "pick_suggestion"):
                question = closing_question(text)
            elif event["Agent"] == "User" and event["Action"] == "utter" and words_of(text):
                for end in re.finditer(r"(?<!\b[DM]r)(?<!\.[a-z])[.?!] (?=[A-Z])|$", text):
                    said = _as_recognized(text[: end.end()].strip())
                    yield Pause("booking", talk, said, question, end.end() < len(text))


def cut_questions(found: list[Pause], count: int) -> Iterator[Pause]:
    """Some of these questions, whole and also cut after some word, as a recognizer writes that."""
    random = Random(0)
    questions = [each for each in found if is_question(each.text) and not each.went_on]
    for whole in random.sample([q for q in questions if 4 < len(q.text.split()) < 16], count):
        words = whole.text.split()
        yield replace(whole, source="question")
        if random.random() < 0.5:
            start = " ".join(words[: random.randrange(2, len(words) - 1)]).rstrip(".,?!")
            yield replace(whole, source="question", text=f"{start}?", went_on=True)


def snips(folder: Path, count: int) -> Iterator[Pause]:
    """Whole commands to a voice assistant. One in four is also cut after some word, as a pause."""
    requests = [parts for _, parts in snips_requests(folder)]
    random = Random(0)
    for talk, parts in enumerate(random.sample(requests, count)):
        words = "".join(part["text"] for part in parts).split()
        yield Pause("command", talk, _as_recognized(" ".join(words)), "", False)
        if talk % 4 == 0 and len(words) > 2:
            start = " ".join(words[: random.randrange(2, len(words))])
            yield Pause("command", talk, _as_recognized(start), "", True)


def _as_recognized(text: str) -> str:
    """A transcriber who ends on a comma knows what came next. A recognizer writes a full stop."""
    return text if is_question(text) else text.rstrip(" .,;:!-…") + "."
