"""Hints, and which of Parakeet and Whisper is asked."""

from dataclasses import replace

import numpy as np
import pytest

from antiphon.engine.asr.base import PostProcessor, Recognition, TranscribeOptions, recognize
from antiphon.engine.asr.hints import terms_of_agent, terms_of_prompt
from antiphon.engine.asr.parakeet.pairing import ParakeetWithWhisper
from antiphon.engine.asr.parakeet.recognizer import may_be_misheard_digits
from antiphon.engine.asr.parakeet.search import Search
from antiphon.engine.asr.parakeet.vocabulary import Hints, Vocabulary
from antiphon.engine.compute import at_once
from antiphon.engine.errors import InvalidInput
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.llm.base import Tool

PIECES = [" for", " M", "ai", "ey", "er", "s", ".", " ж", "<unk>", "l", " ", "M"]
VOCABULARY = Vocabulary(PIECES)


class Table:
    """A decoder whose frames hold the logits themselves. Each token lasts one frame."""

    durations = (1,)

    def predict(self, token, before):
        return token

    def join(self, frame, prediction):
        return np.append(frame, 0)


def read(*frames, hints=()):
    """Each frame gives some pieces' chances. What is left over is the blank's."""
    rows = [[*(f.get(p, 1e-9) for p in PIECES), max(1e-9, 1 - sum(f.values()))] for f in frames]
    search = Search(Table(), VOCABULARY, VOCABULARY.barred("Latin"), Hints(hints, VOCABULARY))
    return "".join(PIECES[token.id] for token in search.read(np.log(rows)))


START = {" for": 0.99}, {}, {" M": 0.99}
UNSURE = *START, {"ai": 0.6, "ey": 0.05}, {"er": 0.99}


def test_a_hint_wins_where_the_model_is_unsure():
    assert read(*UNSURE) == " for Maier"
    assert read(*UNSURE, hints=["Meyer"]) == " for Meyer"
    assert read(*UNSURE, {".": 0.9}, hints=["Meyer"]) == " for Meyer."
    assert read(*UNSURE, hints=["Mëyer"]) == " for Meyer"


def test_a_hint_replaces_no_clear_word_and_fills_no_silence():
    assert read(*START, {"ai": 0.99, "ey": 0.01}, {"er": 0.99}, hints=["Meyer"]) == " for Maier"
    assert read({" M": 0.01}, {"ey": 0.01}, {"er": 0.01}, hints=["Meyer"]) == ""


def test_a_word_that_only_begins_like_a_hint_gains_nothing():
    assert read(*UNSURE, {"s": 0.9999}, hints=["Meyer"]) == " for Maiers"
    assert read(*UNSURE, hints=["Meyerl"]) == " for Maier"


def test_other_scripts_and_control_tokens_are_never_written():
    assert read({" ж": 0.5, "<unk>": 0.3, " for": 0.15}) == " for"


def test_a_model_that_never_moves_on_is_made_to():
    stuck = Table()
    stuck.durations = (0,)
    search = Search(stuck, VOCABULARY, VOCABULARY.barred("Latin"), Hints((), VOCABULARY))
    assert len(search.read(np.eye(len(PIECES) + 1)[:2])) == 22


@pytest.mark.parametrize(
    ("text", "confidence", "read_again"),
    [
        ("three zero eight zero tu three", 0.95, True),
        ("tu juan seven", 0.7, True),
        ("two to three", 0.95, False),
        ("three zero eight zero two", 0.4, False),
        ("we would like a table for two", 0.4, False),
    ],
)
def test_a_stray_word_among_digits_gets_a_second_reading(text, confidence, read_again):
    digits = lexicon_for("en").digits
    assert may_be_misheard_digits(text.split(), digits, confidence) == read_again


def test_an_agents_names_and_options_are_hints_but_not_its_days_or_numbers():
    room = {"enum": ["junior_suite", "two", 3], "description": "As at the Kestrel wing"}
    tool = Tool("book", "Book a room.", {"type": "object", "properties": {"room": room}})
    instructions = "You work for Dr. Okafor. Always be brief. We open on Tuesday.\n- Niamh O'Dea"
    terms = terms_of_agent(instructions, [tool.schema()])
    assert set(terms) == {"junior", "suite", "Kestrel", "Dr", "Okafor", "Niamh", "O'Dea"}


def test_a_prompt_gives_its_lists_and_its_names():
    options = TranscribeOptions.among(
        [], "This is a call to Marlow about pills.", ["naproxen", "St Ives"]
    )
    assert terms_of_prompt(options.prompt) == ["Marlow", "naproxen", "St", "Ives"]


class FakeWhisper:
    post_processor = PostProcessor

    def __init__(self, text, language):
        self._heard = Recognition(text, language)

    def check(self, options):
        if "xx" in options.possible_languages:
            raise InvalidInput("no such language")

    async def detect_language(self, audio, options, due):
        return self._heard.language

    async def decode(self, audio, options, due):
        yield replace(self._heard, language=options.language or self._heard.language)


class FakeParakeet:
    languages = frozenset({"en", "de"})
    text = "parakeet"

    async def recognize(self, audio, options, due):
        return Recognition(self.text, options.language)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("seconds", "options", "whisper", "expected"),
    [
        (3, {"language": "de-AT"}, ("whisper", "en"), ("parakeet", "de", False)),
        (3, {}, ("whisper", "de"), ("parakeet", "de", False)),
        (3, {}, ("whisper", "ja"), ("whisper", "ja", False)),
        (3, {"language": "ja"}, ("whisper", "en"), ("whisper", "ja", False)),
        (3, {"partial": True}, ("whisper", "en"), ("whisper", "en", True)),
        (3, {"partial": True}, ("whisper", "ja"), ("whisper", "ja", False)),
        (1, {}, ("Stop!", "en"), ("Stop!", "en", False)),
        (1, {}, ("Shivon", "en"), ("parakeet", "en", False)),
    ],
)
async def test_who_transcribes(seconds, options, whisper, expected):
    pair = ParakeetWithWhisper(FakeParakeet(), FakeWhisper(*whisper), saves_cpu=True)
    audio = np.zeros(seconds * 16_000, "f")
    heard = await recognize(pair, audio, TranscribeOptions(**options), at_once)
    assert (heard.text, heard.language, heard.rough) == expected


@pytest.mark.anyio
@pytest.mark.parametrize("text", ["", "Oh.", "Mm, hmm"])
async def test_whisper_is_asked_when_parakeet_hears_no_words_and_checks_other_languages(text):
    pair = ParakeetWithWhisper(FakeParakeet(), FakeWhisper("whisper", "en"), saves_cpu=False)
    pair.parakeet.text = text
    heard = await recognize(pair, np.zeros(48_000, "f"), TranscribeOptions(), at_once)
    assert heard.text == "whisper"
    with pytest.raises(InvalidInput):
        pair.check(TranscribeOptions(languages=("en", "xx")))
