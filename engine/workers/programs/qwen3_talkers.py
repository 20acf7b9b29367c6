"""Two ways to get Qwen3-TTS's codec frames one by one, as its talker makes them."""

import importlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

OnFrame = Callable[[list[int]], None]


@dataclass(frozen=True)
class Line:
    """What to say, and in which voice: a speaker, a description alone, or a clone prompt."""

    text: str
    language: str
    most_frames: int
    speaker: str | None = None
    instructions: str | None = None
    clone: Any = None


class _Finished(BaseException):
    pass


class PlainTalker:
    """The official package. It only offers whole utterances, so a hook listens in."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def talk(self, line: Line, on_frame: OnFrame) -> None:
        def listen(module: Any, inputs: Any, output: Any) -> None:
            if (codes := output.hidden_states[1]) is not None:
                on_frame(codes[0].tolist())

        def stop(*_: Any, **__: Any) -> None:
            raise _Finished

        common = {"text": line.text, "language": line.language, "max_new_tokens": line.most_frames}
        inner = self.model.model
        hook = inner.talker.register_forward_hook(listen)
        # The package would go on to decode the whole utterance, which nobody needs.
        inner.speech_tokenizer.decode = stop
        try:
            if line.clone:
                self.model.generate_voice_clone(voice_clone_prompt=[line.clone], **common)
            elif line.speaker:
                self.model.generate_custom_voice(
                    speaker=line.speaker, instruct=line.instructions, **common
                )
            else:
                self.model.generate_voice_design(instruct=line.instructions, **common)
        except _Finished:
            pass
        finally:
            hook.remove()
            del inner.speech_tokenizer.decode


class GraphTalker:
    """faster-qwen3-tts. Its public calls decode with 25 frames of context, so this goes under."""

    def __init__(self, faster: Any) -> None:
        self._faster = faster
        self.model = faster.model

    def talk(self, line: Line, on_frame: OnFrame) -> None:
        from faster_qwen3_tts.streaming import fast_generate_streaming

        faster = self._faster
        with torch.inference_mode():
            if line.clone:
                prepared = faster._prepare_generation(
                    text=line.text, language=line.language, voice_clone_prompt=[line.clone]
                )
            else:
                prepared = faster._prepare_generation_custom(
                    line.text, line.language, line.speaker, line.instructions
                )
        _, talker, config, embeddings, mask, trailing_text, padding, *_ = prepared
        for codes, _ in fast_generate_streaming(
            *(talker, embeddings, mask, trailing_text, padding, config),
            predictor_graph=faster.predictor_graph,
            talker_graph=faster.talker_graph,
            max_new_tokens=line.most_frames,
            chunk_size=1,
        ):
            on_frame(codes[0].tolist())


def load_talker(folder: str, device: str, dtype: Any) -> PlainTalker | GraphTalker:
    package = import_qwen_tts()
    if device == "cuda" and importlib.util.find_spec("faster_qwen3_tts"):
        from faster_qwen3_tts import FasterQwen3TTS

        faster = FasterQwen3TTS.from_pretrained(folder, device=device, dtype=dtype)
        # Capturing the graphs must not overlap with other work on the GPU, so it is done now.
        with torch.inference_mode():
            faster.warmup()
        return GraphTalker(faster)
    model = package.Qwen3TTSModel.from_pretrained(folder, device_map=device, dtype=dtype)
    return PlainTalker(model)


def import_qwen_tts() -> Any:
    """The package imports torchaudio for its 25 Hz codec alone, so that may well be absent."""
    if importlib.util.find_spec("qwen_tts") and not importlib.util.find_spec("torchaudio"):
        # transformers must have seen that it is absent before the empty modules appear.
        importlib.import_module("transformers.processing_utils")
        for name in ("torchaudio", "torchaudio.compliance", "torchaudio.compliance.kaldi"):
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__spec__ = importlib.machinery.ModuleSpec(name, None)
    return importlib.import_module("qwen_tts")
