"""Translates a session's outputs into server events."""

from collections.abc import Iterator

from antiphon.engine.session import outputs
from antiphon.realtime.calls import notes
from antiphon.realtime.openai.dialect import Dialect, Event
from antiphon.realtime.openai.items import render_item
from antiphon.realtime.openai.response_events import ResponseEvents, ResponseTag
from antiphon.realtime.openai.session.spec import SessionSpec

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_OVERLAP_ACTIONS = {"hold": "listen", "resume": "drop", "yield": "barge_in"}


class Outbound:
    """Owns the wire's view of the responses that are open."""

    def __init__(self, session_id: str, dialect: Dialect) -> None:
        self._session_id = session_id
        self._dialect = dialect
        # A client that plays the audio itself makes its own cuts, unless it is a duplex one.
        self._told_of_cuts = dialect.duplex or not dialect.carries_audio
        self._responses: dict[str, ResponseEvents] = {}

    def events(self, output: outputs.Output, spec: SessionSpec) -> Iterator[Event]:
        yield from self._of_input(output)
        yield from self._of_items(output)
        yield from self._of_response(output, spec)
        wanted = spec.input_audio_transcription or spec.type == "transcription"
        # A client that wants no transcripts must still learn that a turn was lost.
        lost = isinstance(output, outputs.Transcribed) and output.failure
        if wanted or lost or self._dialect.duplex:
            yield from self._of_transcription(output)
        if self._dialect.duplex:
            yield from self._of_extensions(output, spec)

    def _of_input(self, output: outputs.Output) -> Iterator[Event]:
        def event(name: str, item_id: str, **fields: object) -> Event:
            return {"type": f"input_audio_buffer.{name}", "item_id": item_id, **fields}

        match output:
            case outputs.SpeechStarted(item_id, at_s):
                yield event("speech_started", item_id, audio_start_ms=_ms(at_s))
            case outputs.SpeechStopped(item_id, at_s, voice_end_s):
                exact = {"voice_end_ms": _ms(voice_end_s)} if self._dialect.duplex else {}
                yield event("speech_stopped", item_id, audio_end_ms=_ms(at_s), **exact)
            case outputs.SilenceTimedOut(item_id, start_s, end_s):
                span = {"audio_start_ms": _ms(start_s), "audio_end_ms": _ms(end_s)}
                yield event("timeout_triggered", item_id, **span)
            case outputs.Committed(item_id, previous_id):
                yield event("committed", item_id, previous_item_id=previous_id)

    def _of_transcription(self, output: outputs.Output) -> Iterator[Event]:
        def event(name: str, item_id: str, **fields: object) -> Event:
            place = {"item_id": item_id, "content_index": 0}
            return {"type": f"{_TRANSCRIPTION}.{name}", **place, **fields}

        match output:
            case outputs.TranscriptDelta(item_id, text):
                yield event("delta", item_id, delta=text)
            case outputs.Transcribed(item, None):
                usage = {"type": "duration", "seconds": round(item.duration_s, 3)}
                yield event("completed", item.id, transcript=item.text, usage=usage)
            case outputs.Transcribed(item, failure) if failure:
                error = {"type": "server_error", "code": "asr_failed", "message": failure.message}
                yield event("failed", item.id, error=error)

    def _of_items(self, output: outputs.Output) -> Iterator[Event]:
        match output:
            case outputs.ItemAdded(item, previous_id) | outputs.ItemDone(item, previous_id):
                phase = "added" if isinstance(output, outputs.ItemAdded) else "done"
                yield {
                    "type": f"conversation.item.{phase}",
                    "previous_item_id": previous_id,
                    "item": render_item(item, self._dialect),
                }
            case outputs.OutputCleared(response_id, asked) if asked or self._dialect.duplex:
                yield {"type": "output_audio_buffer.cleared", "response_id": response_id}
            case outputs.ItemFound(item):
                shown = render_item(item, self._dialect)
                yield {"type": "conversation.item.retrieved", "item": shown}
            case outputs.ItemTruncated(item, heard_s, asked) if asked or self._told_of_cuts:
                texts = {"transcript": item.text, "unheard": output.unheard}
                yield {
                    "type": "conversation.item.truncated",
                    "item_id": item.id,
                    "content_index": 0,
                    "audio_end_ms": _ms(heard_s),
                    **(texts if self._dialect.duplex else {}),
                }

    def _of_response(self, output: outputs.Output, spec: SessionSpec) -> Iterator[Event]:
        match output:
            case outputs.ResponseStarted(response_id):
                tag = output.tag if isinstance(output.tag, ResponseTag) else ResponseTag(spec)
                self._responses[response_id] = ResponseEvents(output, tag, self._dialect)
                yield self._responses[response_id].created()
                if not self._dialect.duplex:
                    yield {"type": "rate_limits.updated", "rate_limits": []}
            case _ if getattr(output, "response_id", None) not in self._responses:
                pass  # A sideband hears nothing of a response that began before it attached.
            case outputs.AudioDelta():
                yield from self._responses[output.response_id].audio(output)
            case outputs.TextDelta():
                yield self._responses[output.response_id].text(output)
            case outputs.OutputStarted():
                yield from self._responses[output.response_id].output_started(output)
            case outputs.OutputDone():
                yield from self._responses[output.response_id].output_done(output)
            case outputs.ResponseDone(response_id):
                yield self._responses.pop(response_id).done(output)

    def _of_extensions(self, output: outputs.Output, spec: SessionSpec) -> Iterator[Event]:
        match output:
            case outputs.Listening(reason, epoch):
                response = {"status": "listening", "metadata": {"reason": reason}}
                place = {"session_id": self._session_id, "epoch": epoch}
                yield {"type": "response.listen", **place, "response": response}
            case outputs.OverlapDecided(response_id, action, reason):
                yield {
                    "type": "overlap.decision",
                    "response_id": response_id,
                    "policy": spec.overlap_policy,
                    "action": _OVERLAP_ACTIONS[action],
                    "reason": reason,
                }
            case outputs.Acknowledged(item, played_s):
                played = {"played_ms": _ms(played_s), "committed_ms": _ms(played_s)}
                kept = {"playback": played, "history_committed": item.status != "in_progress"}
                yield {
                    "type": "playback.acknowledged",
                    "event": {"item_id": item.id} | played | kept,
                }
            case notes.ServerToolCalled(call, response_id):
                made = {"call_id": call.call_id, "name": call.name, "arguments": call.text}
                yield {"type": "server_tool.called", "response_id": response_id, **made}
            case notes.ServerToolAnswered(call_id):
                yield {"type": "server_tool.done", "call_id": call_id}
            case outputs.FormUpdated(form, response_id):
                fields = [{"label": each.label, "value": each.value} for each in form.fields]
                shown = {"name": form.tool, "status": form.status, "fields": fields}
                yield {"type": "form.updated", "response_id": response_id, **shown}
            case outputs.TurnTiming(response_id, stages):
                times = {f"{stage}_ms": _ms(seconds) for stage, seconds in stages.items()}
                total = {"total_ms": sum(times.values()), "stages": times}
                yield {"type": "turn.timing", "response_id": response_id, **total}


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
