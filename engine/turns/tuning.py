"""The waits, weights and thresholds by which pauses and overlaps are judged.

The numbers for finding speech in the audio are beside their code, in `session/hearing/`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tuning:
    # The silence that ends a turn, in seconds.
    shortest_s: float = 0.25
    doubtful_s: float = 1.15
    unfinished_s: float = 2.0
    after_greeting_s: float = 0.7
    """A "hello" is as often followed by the request as it waits for an answer."""
    dictating_s: float = 1.15
    """The wait during dictation, when people look up the next digits or think how to spell."""
    after_stop_s: float = 0.8
    """A "wait" gets no answer, so there is no hurry, and a request often follows it."""
    after_sound_s: float = 0.5
    """An "um" may open a turn, so a sound is not dismissed the moment it ends."""
    draft_grace_s: float = 0.6
    """The turn stays open this much longer for the sake of a draft that is not ready."""
    eagerness: Mapping[str, float] = field(
        default_factory=lambda: {"low": 2.0, "medium": 1.0, "auto": 1.0, "high": 0.6}
    )
    """What the waits are multiplied by."""

    # From the fitted log odds that the turn is over to a wait. `training/turns/ends.py` prints
    # what these two give on real pauses.
    sure_odds: float = 2.4
    """From these odds on, the wait is the shortest."""
    wait_per_odds_s: float = 1.5
    awaits_reply: float = 0.9
    """Added to the odds after a question, a request or a short answer. The caller is waiting."""
    closed_completeness: float = 0.1
    """If the LLM's completeness is over this, a last word such as "with" may be meant."""

    # What Smart Turn adds to those odds. The pauses that were fitted on have no audio.
    turn_model_agrees: float = 0.3
    turn_model_objects: float = -1.0

    # Speech over a reply.
    resume_after_s: float = 0.22
    """The quiet after a backchannel that resumes the reply. It outlasts the gap in "yeah, but"."""
    longest_wordless_hold_s: float = 1.2
    clear_backchannel: float = 0.35
    """The ASR confidence that a backchannel needs. Below it, "yeah" may be a misheard "stop"."""
    clear_partial: float = 0.45
    """The ASR confidence that a partial transcript needs to stop or resume a reply."""
    shortest_phrase_s: float = 0.55
    """A partial transcript of less sound than this is not trusted to hold several words."""
    fading_end_s: float = 0.3
    """A partial transcript that lacks no more than this of a sound is taken to have its words."""
    last_word_s: float = 0.6
    """With no more than this left of a question, the caller is answering, and it is not held."""
    last_phrase_s: float = 1.5
    """With no more than this left of a question, "yeah" is an answer and not a backchannel."""
    recent_question_s: float = 6.0
    """After this much further speech, a question was rhetorical or has been left behind."""
    false_start_s: float = 1.0
    """A caller who speaks this soon after the reply began had not finished their turn."""


TUNING = Tuning()
