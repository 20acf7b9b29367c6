"""What all the parts of one session share."""

from dataclasses import dataclass

from antiphon.engine.config import SessionConfig
from antiphon.engine.jobs import Jobs
from antiphon.engine.session.history.conversation import Conversation
from antiphon.engine.session.outputs import Emit
from antiphon.engine.stages import Stages


@dataclass
class Context:
    """The parts read `config` here each time, so an update reaches them all at once."""

    stages: Stages
    config: SessionConfig
    conversation: Conversation
    jobs: Jobs
    emit: Emit

    def now(self) -> float:
        return self.jobs.clock.now()
