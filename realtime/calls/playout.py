"""A session's outputs as a loudspeaker sees them, for protocols that carry a bare audio stream."""

from abc import ABC, abstractmethod

from antiphon.engine.session import outputs


class Playout(ABC):
    """Owns which response the audio belongs to, and tells a subclass when it ends or is cut."""

    def __init__(self) -> None:
        self._audible_id: str | None = None
        self._latest_id: str | None = None

    def on_output(self, output: outputs.Output) -> None:
        match output:
            case outputs.ResponseStarted(response_id, spoken=True):
                self._latest_id = response_id
            case outputs.AudioDelta():
                self._audible_id = output.response_id
                self.play(output)
            case outputs.ResponseDone(response_id, outcome) if response_id == self._audible_id:
                if outcome in ("interrupted", "cancelled"):
                    self._cut()
                else:
                    self.finish(response_id)
            # A response that is done may still be playing, even once the next one has begun.
            case outputs.OutputCleared(response_id):
                if response_id in (self._audible_id, self._latest_id):
                    self._cut()

    def _cut(self) -> None:
        if self._audible_id:
            self.clear(self._audible_id)
            self._audible_id = None

    @abstractmethod
    def play(self, delta: outputs.AudioDelta) -> None:
        """Queues this audio. It usually comes just ahead of playback, but may come in a burst."""

    @abstractmethod
    def finish(self, response_id: str) -> None:
        """The response has no more audio, and what is queued is to be played."""

    @abstractmethod
    def clear(self, response_id: str) -> None:
        """Drops all that has not been played."""
