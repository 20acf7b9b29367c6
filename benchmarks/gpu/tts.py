"""Qwen3-TTS 1.7B. First audio is the prompt, two frames and their sound. Then comes a steady chunk.

The package has no streaming, so its first audio is the whole clause.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import transformers

from antiphon.engine.workers.programs.qwen3_codec import Chunk, Clause, Code2Wav
from antiphon.engine.workers.programs.qwen3_package import Line, import_qwen_tts, load_model
from antiphon.engine.workers.programs.qwen3_talker import Talker
from benchmarks.gpu.meter import Meter, Timing, weight_bytes
from benchmarks.gpu.stage import Stage

_TEXT = "Good morning, Ann."
"""A character is a token here, so this is as long as a real clause."""
_FRAME_S = 0.08


def run(stage: Stage) -> None:
    import_qwen_tts()
    transformers.logging.set_verbosity_error()
    from benchmarks.gpu.random_qwen3_tts import make_codec, save_checkpoint

    meter = Meter(stage, without_bfloat16=torch.float32)
    folder = stage.folder / "qwen3-tts"
    with torch.device(stage.device):
        codec = make_codec(stage.tiny, codes=2048, groups=16)
        save_checkpoint(folder, "custom_voice", codec, stage.tiny, meter.dtype)
    model = load_model(str(folder), stage.device, meter.dtype)
    inner = model.model.talker
    stage.say("model", f"{inner.num_parameters() / 1e9:.2f}B parameters")
    predictor = weight_bytes(inner.code_predictor.model.layers) * (inner.config.num_code_groups - 1)
    frame_bytes = weight_bytes(inner.model.layers, inner.code_predictor.lm_head) + predictor
    chunks = (2, 25 if meter.on_gpu else 2)

    with stage.attempt("engine"):
        talker = Talker(model, most_slots=16)
        code2wav = Code2Wav(model.model.speech_tokenizer.model.decoder, most_slots=16)
        meter.report_graphs("engine", talker.runner.graphs, code2wav.runner.graphs, code2wav.graphs)
        for streams in stage.streams:
            for _ in range(2):
                first_s, chunk_s = meter.steps(_speak(talker, code2wav, streams, chunks))
            timing = Timing(first_s, chunk_s / chunks[1])
            meter.report("engine", streams, timing, frame_bytes, _FRAME_S)
        for streams in stage.streams:
            next(frames := _talk(talker, streams))
            meter.report_operators("engine, talker", streams, partial(next, frames))

    def generate(streams: int, frames: int) -> None:
        model.generate_custom_voice([_TEXT] * streams, "ryan", "English", max_new_tokens=frames + 1)

    with stage.attempt("qwen-tts"):
        generate(1, 1)
        for streams in stage.streams:
            all_s = meter.seconds(partial(generate, streams, sum(chunks)))
            timing = Timing(all_s, all_s / sum(chunks))
            meter.report("qwen-tts", streams, timing, frame_bytes, _FRAME_S)


def _talk(talker: Talker, streams: int) -> Iterator[list[list[int]]]:
    """Each stream's next frame, as the worker's lane makes them."""
    frames: list[list[int]] = []
    line = Line(_TEXT, "English", 1000, "ryan")
    clauses = [talker.talk(line, seed, frames.append) for seed in range(streams)]
    steps = list(map(next, clauses))
    while True:
        results = talker.runner.run([step.item for step in steps])
        steps = [clause.send(result) for clause, result in zip(clauses, results, strict=True)]
        yield frames[-streams:]


def _speak(talker: Talker, code2wav: Code2Wav, streams: int, chunks: Any) -> Iterator[object]:
    frames, clauses = _talk(talker, streams), [Clause() for _ in range(streams)]
    for size in chunks:
        by_stream = zip(*(next(frames) for _ in range(size)), strict=True)
        yield code2wav.decode(list(map(Chunk, clauses, map(list, by_stream))))
