import pytest

from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.speaker import Speaker
from tests.engine.tts.doubles import HummingVoice


@pytest.mark.anyio
@pytest.mark.parametrize("pause", ['<break time="5s"/>', "<break/>", "<break time=9999ms> "])
async def test_the_breaks_of_one_text_last_a_minute_at_the_most(pause):
    chunks = Speaker([HummingVoice()], TtsSettings()).speak(f"Wait {pause * 200} done.")
    assert 60 < sum([len(chunk.audio) async for chunk in chunks]) / 24_000 < 62
