"""Splits a turn's reply time among the stages."""

from antiphon.engine.session.hearing.utterance import Utterance
from antiphon.engine.session.speaking.generation import Reply


def stage_times(utterance: Utterance, reply: Reply, sent_at: float) -> dict[str, float]:
    """Seconds that add up to the time from the caller's last sound to the reply's first.

    `endpoint` is the time when no model was the cause: the chunk on its way, and the wait for
    the pause to grow long enough.
    """
    asr = utterance.reading_ended - max(utterance.reading_began, utterance.ended_at)
    # A draft follows the transcript at once. Any other reply began after a wait.
    began = utterance.reading_ended if reply.was_draft else reply.began_at
    llm = (reply.ready_at or sent_at) - began - reply.voice_s
    stages = {"asr": max(0.0, asr), "llm": max(0.0, llm), "tts": reply.voice_s}
    return {"endpoint": max(0.0, sent_at - utterance.ended_at - sum(stages.values())), **stages}
