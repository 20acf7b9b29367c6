"""What is said for what agents write, markup, the lexicon, and the cost of hostile text."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from antiphon.engine.errors import SetupError
from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.text.clauses import ClauseSplitter
from antiphon.engine.tts.text.normalize import in_own_script, spoken_words
from tests.engine.tts.doubles import HummingVoice


def table():
    language = None
    for line in Path(__file__).with_name("readings.txt").read_text("utf-8").splitlines():
        if " => " in line and not line.startswith("# "):
            yield language, *line.split(" => ")
        elif line.startswith("["):
            language = line.strip("[]")


def spoken(pieces, language, hurry):
    splitter = ClauseSplitter(hurry)
    clauses = [clause for piece in pieces for clause in splitter.push(piece)]
    said, before = [], []
    for clause in [*clauses, *splitter.flush()]:
        said += in_own_script(spoken_words(clause.words, language, before), language)
        before += clause.words
    return " ".join(filter(None, said))


@pytest.mark.parametrize(("language", "written", "said"), list(table()))
def test_what_is_said_is_what_is_written(language, written, said):
    assert spoken([written], language, hurry=False) == said
    # As a language model writes it, a character at a time.
    assert spoken(written, language, hurry=True) == said


def speak(text, voices=None, settings=None, **options):
    voices = voices or [HummingVoice()]
    speaker = Speaker(voices, settings or TtsSettings(), voices[0].clock)

    async def read():
        return [chunk async for chunk in speaker.speak(text, SpeechOptions(**options))]

    chunks = asyncio.run(read())
    words = [word for chunk in chunks for word in chunk.words]
    assert "".join(word.text for word in words) == text
    return " ".join(script for voice in voices for script in voice.scripts), words, chunks


@pytest.mark.parametrize(
    ("tag", "pause_s"),
    [
        ('<break time="1s"/>', 1),
        ("<break time='250ms' />", 0.25),
        ('<break strength="none"/>', 0),
        ("<break/>", 0.4),
        ('<break time="999s"/>', 5),
        ('<break time="1s"/> <break time="0.5s"/>', 1.5),
    ],
)
def test_a_break_is_a_pause_of_its_length(tag, pause_s):
    script, words, chunks = speak(f"Wait. {tag} Go.")
    assert script == "Wait. Go."
    assert words[-1].start_s - words[0].end_s == pytest.approx(pause_s, abs=0.01)
    assert sum(len(chunk.audio) for chunk in chunks) / 24_000 == pytest.approx(
        words[-1].end_s, abs=0.01
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_lexicon_comes_from_a_file_and_a_request_wins_over_it(tmp_path, encoding):
    file = tmp_path / "words.txt"
    lines = "# Names\r\n\r\nNguyễn = win\r\nsql\tsequel\r\nUS = you ess\r\nSt. John = sinjun\r\n"
    file.write_bytes(lines.encode(encoding))
    settings = TtsSettings(pronunciations=file)
    text = "Tell us of **Nguyễn's** SQL, US and St. John."
    assert speak(text, settings=settings)[0] == "Tell us of win's sequel, you ess and sinjun."
    own = (("sql", "ess queue ell"),)
    assert speak("SQL, US", settings=settings, pronunciations=own)[0] == "ess queue ell, you ess."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a = b\nsql sequel", "line 2.*both a written"),
        ("a b c d e = f", "more than 4"),
        (None, "read"),
    ],
)
def test_a_bad_lexicon_stops_the_start_and_names_its_line(tmp_path, content, cause):
    if content:
        (tmp_path / "words.txt").write_text(content)
    with pytest.raises(SetupError, match=cause):
        speak("Hi", settings=TtsSettings(pronunciations=tmp_path / "words.txt"))


@pytest.mark.parametrize(
    ("options", "script"),
    [
        ({"language": "es", "voice": "alloy"}, "es_ES: dieciséis."),
        ({"language": "pt-BR"}, "pt_BR: dezesseis."),
        ({"language": "es", "voice": "en_US"}, "en_US: sixteen."),
        ({"language": "es", "voice": "en_US", "language_over_voice": True}, "es_ES: dieciséis."),
        ({"language": "ja", "voice": "es_ES", "language_over_voice": True}, "es_ES: dieciséis."),
    ],
)
def test_a_voice_of_the_language_speaks(options, script):
    voices = [HummingVoice(code, code) for code in ("en_US", "es_ES", "pt_PT", "pt_BR")]
    speak("16", voices, **options)
    assert [f"{voice.name}: {said}" for voice in voices for said in voice.scripts] == [script]


def test_a_voice_of_many_languages_keeps_other_scripts_and_reads_by_the_language_asked_for():
    assert speak("北京 16", [HummingVoice(language=None)], language="fr")[0] == "北京 seize."
    assert speak("北京 16", [HummingVoice(language=None)])[0] == "北京 16."


def test_a_speaker_takes_another_normalizer():
    voice = HummingVoice()

    def shout(words, language, before, pronunciations):
        return [word.strip().upper() for word in words]

    async def read():
        speaker = Speaker([voice], TtsSettings(), voice.clock, normalizer=shout)
        return [word.text async for chunk in speaker.speak("Room 16.") for word in chunk.words]

    assert asyncio.run(read()) == ["Room", " 16."]
    assert voice.scripts == ["ROOM 16."]


_HOSTILE = """
from tests.engine.tts.test_readings import spoken
for language in ("en", "de", "it"):
    for run in ("_", "1", ")", ".", "a.", " ", "<a ", "*", "1-", "1,", "[laughs ", "x", "-", "²"):
        for opening in ("See www.example.com/", "$"):
            spoken([opening + run * (1980 // len(run)) + "x"], language, False)
"""


def test_no_run_of_one_character_makes_a_pattern_backtrack():
    """One of these once took half a minute. A regex cannot be interrupted, hence the process."""
    subprocess.run([sys.executable, "-c", _HOSTILE], check=True, timeout=120)


def test_a_note_after_the_spoken_form_is_not_spoken(tmp_path):
    (tmp_path / "words.txt").write_text("sql = sequel  # a note\ngif\tjif\tanother\n")
    settings = TtsSettings(pronunciations=tmp_path / "words.txt")
    assert speak("SQL, GIF", settings=settings)[0] == "sequel, jif."


@pytest.mark.parametrize(
    ("entry", "text", "said"),
    [
        ("No. = number", "No, thanks", "No, thanks."),
        ("No. = number", "No thanks", "No thanks."),
        ("Dept. = division", "Ask the Dept., please", "Ask the division, please."),
        (".net = dot net", "The net is .NET", "The net is dot net."),
        ("red wine = claret", "Red, wine or red wine", "Red, wine or claret."),
        ("St. John = sinjun", "St John", "sinjun."),
        ("sql\tsequel\ta = b", "SQL", "sequel."),
        ("sql\tsequel # a=b", "SQL", "sequel."),
        ("sql\t=\tsequel\tnote", "SQL", "sequel."),
    ],
)
def test_an_entry_matches_with_its_punctuation_whatever_its_note_holds(entry, text, said, tmp_path):
    (tmp_path / "words.txt").write_text(entry)
    assert speak(text, settings=TtsSettings(pronunciations=tmp_path / "words.txt"))[0] == said


@pytest.mark.parametrize("language", ["en", "es", "fr", "de", "pt"])
def test_any_sign_that_stands_alone_can_be_read_between_any_neighbours(language):
    for sign in "#*x-–/~^<>+=&%@":
        for before in ("4", "a", "press", "room"):
            for after in ("5", "$5", "b"):
                assert len(spoken_words([before, f" {sign}", f" {after}"], language)) == 3
