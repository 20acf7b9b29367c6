"""What a caller can set for one session."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from antiphon.engine.asr.base import TranscribeOptions
from antiphon.engine.asr.hints import terms_of_agent
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.llm.base import ChatRequest, Knowledge, Message, Tool
from antiphon.engine.settings import DEFAULT_INSTRUCTIONS as DEFAULT_INSTRUCTIONS
from antiphon.engine.tts.speech import SpeechOptions

_ENGLISH = lexicon_for("en")


@dataclass(frozen=True)
class Phrases:
    """A list that is left as it is here, in English, follows the caller's language."""

    backchannels: tuple[str, ...] = _ENGLISH.backchannels
    """Said over a reply, these let it go on."""
    stop_phrases: tuple[str, ...] = _ENGLISH.stop_phrases
    """These end a reply and get no answer."""
    continue_phrases: tuple[str, ...] = _ENGLISH.continue_phrases
    """These pick an interrupted reply up again."""


@dataclass(frozen=True)
class TurnDetection:
    semantic: bool = True
    """Whether meaning and sound set the wait, and not `silence_s`."""
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"
    threshold: float = 0.5
    padding_s: float = 0.3
    silence_s: float = 0.5
    create_response: bool = True
    interrupt_response: bool = True
    idle_timeout_s: float | None = None


@dataclass(frozen=True)
class ReplySettings:
    instructions: str = DEFAULT_INSTRUCTIONS
    spoken: bool = True
    speech: SpeechOptions = field(default_factory=SpeechOptions)
    tools: tuple[Tool, ...] = ()
    tool_choice: str = "auto"
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    knowledge: Knowledge | None = None
    thinker: str | None = None

    def request(
        self,
        messages: tuple[Message, ...],
        opening: str = "",
        language: str | None = None,
        aside: bool = False,
    ) -> ChatRequest:
        return ChatRequest(
            self.instructions,
            messages,
            self.tools,
            self.tool_choice,
            self.temperature,
            self.max_tokens,
            opening,
            self.reasoning_effort,
            language,
            aside,
            self.knowledge,
            self.thinker,
        )


@dataclass(frozen=True)
class SessionConfig:
    reply: ReplySettings = field(default_factory=ReplySettings)
    turn_detection: TurnDetection | None = field(default_factory=TurnDetection)
    """With None the client ends each turn by a commit."""
    transcription: TranscribeOptions = field(default_factory=TranscribeOptions)
    transcribe_only: bool = False
    phrases: Phrases = field(default_factory=Phrases)
    lead_s: float = 0.18
    """How far ahead of playback audio is sent, and so how long a reply plays on after a hold."""
    echo_cancellation: bool = True
    keep_only_acknowledged: bool = False
    """History keeps only the speech that the client says it has played."""
    force_listen_units: int = 0
    """How many units a native duplex model must listen to before it may first speak."""
    tool_timeout_s: float | None = None
    """How long a tool call may go without a result. None leaves it to the server."""
    holding_phrase: str | None = None
    """Said when a tool or the model is slow, and nothing plays. None leaves it to the server."""
    holding_after_s: float = 0.5
    ignore_background: bool = True
    """Voices that are much fainter than the caller's, and unlike it, are not listened to."""
    noise_reduction: bool = False
    follow_new_voices: bool = False
    """Whoever speaks into a silence is the caller from then on, however faint they are."""
    keypad_wait_s: float = 2.0
    """The pause that ends a run of keys, unless # does."""
    hang_up_after_prompts: int | None = None
    """The call ends at the idle timeout that follows this many unanswered prompts."""

    @cached_property
    def hinted_transcription(self) -> TranscribeOptions:
        """A caller is likely to say the names and options that the agent was given."""
        schemas = [tool.schema() for tool in self.reply.tools]
        terms = terms_of_agent(self.reply.instructions, schemas)
        return replace(self.transcription, hints=self.transcription.hints + terms)

    @property
    def follows_caller(self) -> bool:
        """A client that commits by hand, or wants only a transcript, gets every voice."""
        return self.ignore_background and bool(self.turn_detection) and not self.transcribe_only

    @property
    def answers_turns(self) -> bool:
        detection = self.turn_detection
        return bool(detection and detection.create_response) and not self.transcribe_only
