"""Tells words from the ones that a recognizer finds in a sneeze, a bark or a laugh.

The recognizer's confidence alone cannot, since it is as sure of some sneezes as of a mumbled "yes".
But the voice detector is sure of a real word nearly from end to end, and wavers over a noise.
`training/turns/noises.py` fits how much each of these counts.
"""

import math
from collections.abc import Sequence

from antiphon.engine.audio.vad import frames_in
from antiphon.engine.config import TurnDetection
from antiphon.engine.turns.fitted import SPEECH, log_odds

VOICE = 0.35
"""From this probability on, a frame is part of the sound."""
_CLEAR_VOICE = 0.8
_USUAL_THRESHOLD = TurnDetection().threshold
_SHORTEST_WORD = frames_in(0.2)
_SEVERAL_WORDS = frames_in(0.8)
# Whisper gives no confidence at all to a transcript that ran into a loop.
_LEAST_CONFIDENCE = 0.1
# Some recognizers report no confidence, and so claim 1 for anything.
_MOST_CONFIDENCE = 0.85


def cues_of(
    confidence: float, voice: Sequence[float], threshold: float = _USUAL_THRESHOLD
) -> dict[str, float]:
    """`voice` has each frame's probability of speech."""
    clear = _frames_over(_CLEAR_VOICE, voice, threshold)
    return {
        "bias": 1.0,
        "confidence": min(confidence, _MOST_CONFIDENCE),
        "clear_share": clear / max(_frames_over(VOICE, voice, threshold), _SHORTEST_WORD),
        "clear_length": math.log1p(clear),
    }


def is_speech(
    confidence: float, voice: Sequence[float], threshold: float = _USUAL_THRESHOLD
) -> bool:
    """Whether a transcript is of real words."""
    if confidence < _LEAST_CONFIDENCE:
        return False
    # The weights were fitted on short sounds, and long speech in a noisy room may waver too.
    cues = cues_of(confidence, voice, threshold)
    return is_surely_speech(voice, threshold) or log_odds(SPEECH, cues) >= 0


def is_surely_speech(voice: Sequence[float], threshold: float = _USUAL_THRESHOLD) -> bool:
    """Whether there is so much clear voice that the recognizer need not be asked."""
    return _frames_over(_CLEAR_VOICE, voice, threshold) >= _SEVERAL_WORDS


def _frames_over(limit: float, voice: Sequence[float], threshold: float) -> int:
    # A session lowers its threshold to hear fainter voices, so the limit falls with it.
    return sum(each >= limit * min(1.0, threshold / _USUAL_THRESHOLD) for each in voice)
