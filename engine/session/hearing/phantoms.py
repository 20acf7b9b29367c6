"""Tells words from the ones that a recognizer finds in a sneeze, a bark or a laugh.

The recognizer's confidence cannot, since it is as sure of some sneezes as of a mumbled "yes". But
the voice detector is sure of a real word nearly from end to end, and wavers over a noise.
"""

from collections.abc import Sequence

from antiphon.engine.audio.vad import frames_in
from antiphon.engine.config import TurnDetection

VOICE = 0.35
"""From this probability on, a frame is part of the sound."""
_CLEAR_VOICE = 0.8
_USUAL_THRESHOLD = TurnDetection().threshold
_SHORTEST_WORD = frames_in(0.2)
_SURELY_SPEECH = frames_in(0.8)
_A_PHRASE = frames_in(1.5)
_LEAST_CONFIDENCE = 0.1
# Some recognizers report no confidence, and so claim 1 for anything.
_MOST_CONFIDENCE = 0.85
_ENOUGH_EVIDENCE = 0.98


def is_speech(
    confidence: float, voice: Sequence[float], threshold: float = _USUAL_THRESHOLD
) -> bool:
    """Whether a transcript is of real words, given each frame's probability of speech in `voice`.

    A sound with 0.8 s of clear voice is speech. For a shorter one, the recognizer's confidence and
    the share of frames that are clearly voice are added up, so that a high score makes up for a low
    one. A mumbled "yes" (0.3 + 0.9) passes, and a sneeze heard as "two" (0.6 + 0.2) does not.
    """
    if confidence < _LEAST_CONFIDENCE:
        return False
    # A session lowers its threshold to hear fainter voices, so these limits fall with it.
    scale = min(1.0, threshold / _USUAL_THRESHOLD)
    clear = sum(each >= _CLEAR_VOICE * scale for each in voice)
    clarity = clear / max(sum(each >= VOICE * scale for each in voice), _SHORTEST_WORD)
    return (
        clear >= _SURELY_SPEECH or clarity + min(confidence, _MOST_CONFIDENCE) >= _ENOUGH_EVIDENCE
    )


def is_surely_speech(voice: Sequence[float], threshold: float = _USUAL_THRESHOLD) -> bool:
    """Whether there is so much clear voice that a transcript without words must be a mistake."""
    scale = min(1.0, threshold / _USUAL_THRESHOLD)
    return sum(each >= _CLEAR_VOICE * scale for each in voice) >= _A_PHRASE
