"""Qwen3-TTS's three kinds of voice, and what each asks the worker's talker for. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from antiphon.engine.audio.pcm import Samples, encode
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.language.codes import LANGUAGE_NAMES, language_code
from antiphon.engine.language.markup import inert
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.qwen3.checkpoints import Checkpoint
from antiphon.engine.tts.speech import SpeechOptions

# A designed voice says one of these, and all its speech is cloned from that.
_SAMPLES = {
    "chinese": "你好，很高兴认识你。今天有什么可以帮你的吗？",
    "english": "Hello, it is good to meet you. What can I do for you today?",
    "french": "Bonjour, quel plaisir de vous parler. Que puis-je faire pour vous ?",
    "german": "Hallo, schön, Sie kennenzulernen. Was kann ich heute für Sie tun?",
    "italian": "Buongiorno, piacere di conoscerla. Che cosa posso fare per lei oggi?",
    "japanese": "こんにちは、はじめまして。今日はどのようなご用件でしょうか。",
    "korean": "안녕하세요, 만나서 반갑습니다. 오늘은 무엇을 도와드릴까요?",
    "portuguese": "Olá, é um prazer falar com você. Como posso ajudar hoje?",
    "russian": "Здравствуйте, приятно познакомиться. Чем я могу вам помочь?",
    "spanish": "Hola, es un placer conocerle. ¿En qué puedo ayudarle hoy?",
}
_FRAMES_AT_LEAST = 40
_FRAMES_PER_BYTE = 3
"""A talker can miss its end and babble on. These allow about three times the usual length."""


@dataclass(frozen=True, eq=False)
class Role:
    """One voice. The last three fields are the operator's, for requests that bring none."""

    name: str
    checkpoint: Checkpoint
    description: str | None = None
    ref_audio: Samples | None = None
    ref_text: str | None = None

    @property
    def task(self) -> str:
        return self.checkpoint.task

    @property
    def self_sufficient(self) -> bool:
        return self.task == "CustomVoice" or bool(self.description) or self.ref_audio is not None

    @property
    def hints(self) -> frozenset[str]:
        own = ["instructions"] if self.checkpoint.follows_instructions else []
        own = ["ref_audio", "ref_text"] if self.task == "Base" else own
        return frozenset({"seed", f"task_type={self.task}", *own})

    def request(self, text: str, options: SpeechOptions) -> tuple[dict[str, Any], bytes]:
        language = self._language(options)
        args: dict[str, Any] = {"task": self.task, "seed": options.seed}
        if self.task == "CustomVoice":
            style = options.instructions if "instructions" in self.hints else None
            return args | {"line": _line(text, language, self.name, style)}, b""
        args["line"] = _line(text, language)
        if self.task == "VoiceDesign":
            if not (description := options.instructions or self.description):
                raise InvalidInput("VoiceDesign needs instructions that describe the voice")
            sample = _SAMPLES.get(language, _SAMPLES["english"])
            return args | {"sample": _line(sample, language, None, description)}, b""
        source = self if options.ref_audio is None else options
        if source.ref_audio is None:
            raise InvalidInput("cloning a voice needs ref_audio")
        args["ref_text"] = inert(source.ref_text or "").strip()
        return args, encode(source.ref_audio, "float32")

    def _language(self, options: SpeechOptions) -> str:
        wanted = options.language
        if not wanted or wanted.lower() == "auto":
            return "auto"
        name = LANGUAGE_NAMES.get(language_code(wanted), "").lower()
        if name not in self.checkpoint.languages:
            # A call has to be answered, whatever language its caller speaks.
            if options.language_over_voice:
                return "auto"
            known = ", ".join(map(language_code, self.checkpoint.languages))
            raise InvalidInput(f"the voice does not speak that language; choose from {known}")
        return name


def cast_roles(
    checkpoints: Mapping[str, Checkpoint], settings: EngineSettings, ref_audio: Samples | None
) -> list[Role]:
    """Every voice, the default first."""
    roles = []
    if base := checkpoints.get("Base"):
        roles.append(Role("clone", base, ref_audio=ref_audio, ref_text=settings.ref_text))
    elif ref_audio is not None:
        raise SetupError("--ref-audio needs a Base checkpoint in --tts")
    if design := checkpoints.get("VoiceDesign"):
        roles.append(Role("design", design, description=settings.voice_design))
    elif settings.voice_design:
        raise SetupError("--voice-design needs a VoiceDesign checkpoint in --tts")
    if custom := checkpoints.get("CustomVoice"):
        # Most of the speakers are native in Chinese. The server's defaults are English.
        roles += [Role(name, custom) for name in sorted(custom.speakers, key="ryan".__ne__)]

    usable = [role for role in roles if role.self_sufficient]
    if not usable:
        raise SetupError("there is no default voice; give --ref-audio FILE or --voice-design TEXT")
    chosen = [role for role in usable if settings.voice.lower() in ("default", role.name)]
    if not chosen:
        names = ", ".join(role.name for role in usable)
        raise SetupError(f"there is no voice {settings.voice!r}; choose --voice from {names}")
    return [chosen[0], *(role for role in roles if role is not chosen[0])]


def _line(
    text: str, language: str, speaker: str | None = None, instructions: str | None = None
) -> dict[str, Any]:
    text = inert(text)
    return {
        "text": text,
        "language": language,
        "most_frames": _FRAMES_AT_LEAST + _FRAMES_PER_BYTE * len(text.encode()),
        "speaker": speaker,
        "instructions": inert(instructions) if instructions else None,
    }
