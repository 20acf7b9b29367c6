"""A user's own turn judges, dictation, and a reply that began too soon."""

import math
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import pytest

from antiphon.engine.duplex.judging import Judges
from antiphon.engine.errors import SetupError
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.loading.judges import open_judges
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings
from antiphon.engine.turns.dictation import is_dictating
from antiphon.engine.turns.judges import Overlap
from antiphon.engine.turns.smart_turn import find_model
from tests.doubles.caller import AUDIO, COMMITTED, DONE, STARTED, calling
from tests.doubles.stages import COUNT, replying, words_in
from tests.doubles.virtual_time import InlineCompute, on_virtual_time

HANGS = object()


@dataclass
class Judge:
    verdict: object = None
    seen: list = field(default_factory=list)

    async def judge_pause(self, situation):
        self.seen.append(situation)
        await anyio.sleep(math.inf if self.verdict is HANGS else 0.02)
        if isinstance(self.verdict, Exception):
            raise self.verdict
        return self.verdict

    judge_overlap = judge_pause


def make_judge(settings, compute):
    return Judge()


@pytest.mark.parametrize(
    ("verdict", "least_s", "most_s"),
    [
        (4.0, 4, 4.9),
        (None, 0.25, 0.7),
        (OSError(), 0.25, 0.7),
        ("soon", 0.25, 0.7),
        (HANGS, 1, 1.7),
    ],
)
@on_virtual_time
async def test_a_judge_sets_the_wait_and_the_rules_stand_in_for_it(verdict, least_s, most_s):
    script, judge = replying("Noon."), Judge(verdict)
    script.judges = Judges(end_of_turn=judge)
    async with calling(script) as caller:
        ended = await caller.say("what time is it")
        assert least_s <= (await caller.until(COMMITTED))["at"] - ended <= most_s
        await caller.until(DONE)
        assert caller.statuses() == ["completed"] and not caller.seen("error")
    (asked,) = judge.seen
    assert (asked.text, asked.language, asked.floor.replying) == ("what time is it", "en", False)
    assert words_in(asked.audio) == asked.text.split()


@pytest.mark.parametrize(
    ("words", "verdict", "stops"),
    [
        ("yeah", Overlap.INTERRUPTION, True),
        ("what time is it", Overlap.BACKCHANNEL, False),
        ("yeah", Overlap.UNCLEAR, False),
        ("stop", Overlap.UNCLEAR, True),
        ("stop", HANGS, True),
        ("yeah", OSError(), False),
    ],
)
@on_virtual_time
async def test_a_judge_decides_what_speech_over_a_reply_means(words, verdict, stops):
    script, judge = replying(COUNT), Judge(verdict)
    script.judges = Judges(overlap=judge)
    async with calling(script) as caller:
        await caller.ask()
        await caller.until(AUDIO)
        await caller.say(words)
        await caller.until(DONE)
        assert caller.statuses()[0] == ("cancelled" if stops else "completed")
        assert bool(caller.seen(STARTED)) == stops
    assert judge.seen[0].floor.replying


@pytest.mark.anyio
async def test_judges_load_by_import_path():
    path = "tests.engine.turns.test_turn_judges:make_judge"
    settings = EngineSettings(end_of_turn_judge=path, overlap_judge=path)
    judges = await open_judges(settings, InlineCompute(), AsyncExitStack())
    assert judges.overlap and judges.overlap is judges.end_of_turn
    with pytest.raises(SetupError, match="no OverlapJudge: it lacks judge_overlap"):
        settings = EngineSettings(overlap_judge="builtins:slice")
        await open_judges(settings, InlineCompute(), AsyncExitStack())


def test_smart_turn_comes_from_a_hub_id_as_the_newest_model_for_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "fetch", lambda source, _: {"owner/name": tmp_path}[source])
    with pytest.raises(SetupError, match="holds no ONNX file"):
        find_model(Path("owner/name"))
    for version in ("3.0", "3.1-cpu", "3.2-cpu", "3.2-gpu"):
        (tmp_path / f"smart-turn-v{version}.onnx").touch()
    assert find_model(Path("owner/name")).name == "smart-turn-v3.2-cpu.onnx"
    assert find_model(Path("models/missing.onnx")) == Path("models/missing.onnx")


@pytest.mark.parametrize(
    ("text", "question", "language", "dictating"),
    [
        ("My email is blue fox.", "", "en", True),
        ("My email is blufox at example.", "", "en", True),
        ("My email is blufox@example.com.", "", "en", False),
        ("It's B-L-U.", "", "en", True),
        ("F, O, X.", "", "en", True),
        ("BLU", "", "en", True),
        ("Twelve Elm Street.", "What is your address?", "en", True),
        ("Mi correo es zorro azul.", "", "es", True),
        ("Vier fünf sechs.", "", "de", True),
        ("Twelve people.", "How many are you?", "en", False),
        ("Do you know what my address is?", "", "en", False),
        ("Send me an email.", "", "en", False),
        ("Turn on the TV.", "", "en", False),
        ("At 3 p.m.", "", "en", False),
        ("My code is 415 555 0132.", "", "en", False),
    ],
)
def test_dictation(text, question, language, dictating):
    assert is_dictating(text, question, lexicon_for(language)) == dictating


@pytest.mark.parametrize(
    ("after_s", "words", "taken_back"),
    [(0.7, "with milk please", True), (1.4, "with milk please", False), (0.7, "stop", False)],
)
@on_virtual_time
async def test_going_on_just_after_the_reply_began_makes_one_turn(after_s, words, taken_back):
    script = replying(COUNT, "Fine.")
    async with calling(script) as caller:
        await caller.say("a coffee")
        first = await caller.until(AUDIO)
        await anyio.sleep(after_s)
        await caller.say(words)
        await caller.until(DONE)
        # Stock clients report how much they played, and that must not bring the words back.
        cut = {"item_id": first["item_id"], "content_index": 0, "audio_end_ms": 900}
        await caller.request("conversation.item.truncate", "conversation.item.truncated", **cut)
        await anyio.sleep(3)
        await caller.ask("Again.")
        await anyio.sleep(1)
    heard = [("user", "a coffee"), ("assistant", "one two three")]
    merged = [("user", f"a coffee {words}"), ("assistant", "Fine.")]
    assert script.llm.prompt()[:2] == (merged if taken_back else heard)
