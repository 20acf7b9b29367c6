"""A call's language: who sets it, how it is kept, and what follows from it."""

import anyio
import pytest

from antiphon.engine.asr.whisper.languages import choose_language, whisper_code
from antiphon.engine.config import Phrases
from antiphon.engine.errors import SetupError
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.language.words import words_of
from antiphon.engine.turns.intent import Intent, Vocabulary, intent_of
from tests.doubles.caller import DONE, calling, serving
from tests.doubles.stages import Script
from tests.doubles.virtual_time import on_virtual_time


@pytest.mark.parametrize(
    ("server", "session", "language", "languages"),
    [
        ((), {}, None, ()),
        (("es",), {}, "es", ()),
        (("es", "en"), {}, None, ("es", "en")),
        (("es",), {"language": "de"}, "de", ()),
        (("es",), {"language": "auto"}, None, ()),
        (("es",), {"languages": ["fr"]}, "fr", ()),
        ((), {"language": "de", "languages": ["fr", "pt"]}, None, ("fr", "pt")),
    ],
)
@on_virtual_time
async def test_the_session_wins_over_the_server(server, session, language, languages):
    script = Script()
    hints = session | {"prompt": "A clinic.", "keywords": ["Okonkwo", "ibuprofen"]}
    settings = {"language": server}
    async with calling(script, settings=settings, input_audio_transcription=hints) as caller:
        await caller.say("hello")
        await caller.until(DONE)
    asked = script.asr.options[-1]
    assert (asked.language, asked.languages) == (language, languages)
    assert asked.prompt == "A clinic.\nOkonkwo, ibuprofen"


@on_virtual_time
async def test_an_unknown_language_stops_the_start():
    with pytest.RaisesGroup(
        pytest.RaisesExc(SetupError, match="--language"), flatten_subgroups=True
    ):
        async with serving(language=("en", "klingon")):
            pass


@on_virtual_time
async def test_a_sentence_sets_the_language_and_the_voice_and_one_word_does_not():
    script = Script()
    turns = [("hello", "ja", None), ("what time is it", "es", "es"), ("okay", "en", "es")]
    async with calling(script) as caller:
        for count, (words, detected, spoken) in enumerate(turns, 1):
            script.asr.language = detected
            await caller.say(words)
            await caller.until(DONE, count)
            await anyio.sleep(1)
            assert script.voice.language == spoken
    assert script.asr.options[-1].expected_language == "es"


@on_virtual_time
async def test_the_voice_gets_the_region_that_the_session_named():
    script = Script()
    script.asr.language = "pt"
    async with calling(script, input_audio_transcription={"languages": ["en", "pt-BR"]}) as caller:
        await caller.say("what time is it")
        await caller.until(DONE)
    assert script.voice.language == "pt-BR"


@pytest.mark.parametrize(
    ("language", "stop", "go_on"),
    [
        ("es", "Espera, por favor.", "Vale, sigue."),
        ("fr", "Attendez, s'il vous plaît.", "Allez-y."),
        ("de", "Warte mal kurz!", "Bitte weiter."),
        ("pt-BR", "Espera aí.", "Pode continuar."),
    ],
)
def test_each_language_has_its_own_phrases(language, stop, go_on):
    own, english = Vocabulary.of(Phrases(), language), Vocabulary.of(Phrases(), "en")
    assert intent_of(stop, own) is Intent.STOP
    assert intent_of(go_on, own, can_pick_up=True) is Intent.GO_ON
    assert intent_of(stop, english) is intent_of("Hold on.", own) is Intent.REQUEST


def test_a_list_that_the_session_set_holds_in_every_language():
    phrases = Vocabulary.of(Phrases(backchannels=(), stop_phrases=("basta",)), "de").phrases
    assert (phrases.backchannels, phrases.stop_phrases) == ((), ("basta",))
    assert "weiter" in phrases.continue_phrases


@pytest.mark.parametrize("language", ["en", "es", "fr", "de", "pt", "sw"])
def test_no_entry_of_a_word_list_is_dead(language):
    lexicon = lexicon_for(language)
    for word in lexicon.dangling + lexicon.often_dangling + lexicon.digits + lexicon.joiners:
        assert words_of(word) == [word]
    assert not set(lexicon.backchannels) & set(lexicon.stop_phrases)
    assert not set(lexicon.dangling) & set(lexicon.stop_phrases + lexicon.short_turns)


@pytest.mark.parametrize(
    ("chances", "expected", "seconds", "chosen"),
    [
        ({"en": 0.6, "es": 0.3, "pt": 0.1}, "es", 1, "es"),
        ({"en": 0.97, "es": 0.02, "pt": 0.01}, "es", 1, "en"),
        ({"de": 0.55, "en": 0.3, "nl": 0.15}, "en", 4, "de"),
        ({"cy": 0.4, "en": 0.3, "nl": 0.3}, "en", 4, "en"),
    ],
)
def test_doubt_means_the_calls_language(chances, expected, seconds, chosen):
    assert choose_language(chances, expected, seconds) == chosen


def test_languages_that_whisper_spells_otherwise():
    assert [whisper_code(each) for each in ("nb-NO", "jv", "fil")] == ["no", "jw", "tl"]
