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
_LEAST_CONFIDENCE = 0.1
# Some recognizers report no confidence, and so claim 1 for anything.
_MOST_CONFIDENCE = 0.85
_ENOUGH_EVIDENCE = 0.98


def is_speech(
    confidence: float, voice: Sequence[float], threshold: float = _USUAL_THRESHOLD
) -> bool:
    """`voice` has each frame's probability of speech. Doubt in one witness needs a sure other."""
    if confidence < _LEAST_CONFIDENCE:
        return False
    # A session that lowers its threshold wants voices heard of which the detector is less sure.
    scale = min(1.0, threshold / _USUAL_THRESHOLD)
    clear = sum(each >= _CLEAR_VOICE * scale for each in voice)
    clarity = clear / max(sum(each >= VOICE * scale for each in voice), _SHORTEST_WORD)
    return (
        clear >= _SURELY_SPEECH or clarity + min(confidence, _MOST_CONFIDENCE) >= _ENOUGH_EVIDENCE
    )
