"""Qwen3-ASR on transformers' own classes, with a tiny model that is trained here."""

import asyncio
from contextlib import closing, nullcontext

import httpx
import numpy as np
import pytest

from antiphon.engine.asr.base import (
    PostProcessor,
    Recognition,
    TranscribeOptions,
    clean_deltas,
    recognize,
)
from antiphon.engine.asr.recording import transcribe_recording
from antiphon.engine.audio.resample import resample
from antiphon.engine.audio.vad import SileroVad
from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.compute import ComputePool, at_once
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.loading import open_recognizer
from antiphon.engine.settings import EngineSettings
from tests.e2e.calls import PATIENT, client_of, spoken_turn
from tests.server_process import server_process

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.long]

QUESTION = "Größe? 你好"
TONE = (0.3 * np.sin(np.arange(16_000) * 0.2)).astype(np.float32)


@pytest.fixture(scope="module")
def speech(voiced):
    return voiced("Good morning to you.")


@pytest.fixture(scope="module")
def folder(speech, tmp_path_factory):
    import torch

    from tests.engine.fixtures.tiny_qwen3_asr import train

    torch.set_num_threads(1)
    audio, said = resample(speech, 24_000, 16_000), f"language German<asr_text>{QUESTION}"
    # The server cuts speech out with more or less silence around it.
    pads = [(0, 0), (0, 2000), (3000, 5000), (7000, 1500)]
    lessons = [(np.pad(audio, pad), None, said) for pad in pads] + [
        (np.zeros(16_000, np.float32), None, "language None<asr_text>"),
        (TONE, None, "language English<asr_text>Beep"),
        (TONE, "Bleep\nIt went", "language English<asr_text>Bleep"),
    ]
    folder = tmp_path_factory.mktemp("model")
    train(folder, lessons)
    return folder


@pytest.fixture(scope="module")
async def recognizer(folder, compute):
    async with open_recognizer(EngineSettings(asr=str(folder)), compute) as recognizer:
        yield recognizer


async def read(recognizer, audio, **options):
    return await recognize(recognizer, audio, TranscribeOptions(**options), at_once)


async def test_qwen3_asr_streams_whole_characters_without_the_header(recognizer, speech):
    audio, options = resample(speech, 24_000, 16_000), TranscribeOptions()
    raw = [delta.text async for delta in recognizer.decode(audio, options, at_once)]
    assert "".join(raw) == f"language German<asr_text>{QUESTION}"
    deltas = [delta async for delta in clean_deltas(recognizer, audio, options, at_once)]
    assert [delta.text for delta in deltas if delta.text] == list(QUESTION)
    assert deltas[-1].language == "de" and deltas[-1].confidence > 0.9


async def test_qwen3_asr_listens_to_the_audio(recognizer):
    assert (await read(recognizer, TONE)).text == "Beep"
    quiet = await read(recognizer, np.zeros(16_000, np.float32))
    assert (quiet.text, quiet.language) == ("", None)


async def test_qwen3_asr_reads_with_the_prompt_and_what_came_before(recognizer):
    assert (await read(recognizer, TONE, prompt="Bleep", previous="It went")).text == "Bleep"


@pytest.mark.parametrize("captured", [False, True])
async def test_qwen3_asr_reads_clips_in_shared_passes_as_transformers_reads_each(
    folder, speech, captured, monkeypatch
):
    from transformers import Qwen3ASRForConditionalGeneration, Qwen3ASRProcessor

    from antiphon.engine.asr.qwen3.network import Decoder, Encoder
    from antiphon.engine.asr.qwen3.recognizer import Qwen3Asr
    from tests.doubles.cuda_graphs import stand_in_graphs

    model = Qwen3ASRForConditionalGeneration.from_pretrained(folder)
    processor = Qwen3ASRProcessor.from_pretrained(folder)
    clips = [resample(speech, 24_000, 16_000), TONE, TONE[:5000], np.zeros(16_000, np.float32)]

    def confidence_alone(audio):
        request = processor.apply_transcription_request(audio)
        scores = model.generate(
            **request, max_new_tokens=60, output_logits=True, return_dict_in_generate=True
        ).logits
        return np.exp(np.mean([each.log_softmax(1).max().item() for each in scores]))

    async def confidence(audio):
        deltas = recognizer.decode(audio, TranscribeOptions(), at_once)
        return [delta async for delta in deltas][-1].confidence

    batches = {Encoder: [], Decoder: []}
    for half, run in [(half, half.run) for half in batches]:

        def counted(self, steps, run=run):
            batches[type(self)].append(len(steps))
            return run(self, steps)

        monkeypatch.setattr(half, "run", counted)
    with closing(ComputePool(follow_up_s=0.2)) as pool:
        with stand_in_graphs() if captured else nullcontext() as card:
            recognizer = Qwen3Asr(model, processor, pool, pool)
        together = await asyncio.gather(*map(confidence, clips))
    assert together == pytest.approx(list(map(confidence_alone, clips)), abs=1e-4)
    assert max(batches[Encoder]) > 1 and max(batches[Decoder]) > 2
    assert not captured or card.replayed


async def test_qwen3_asr_keeps_the_end_of_a_context_that_would_leave_it_no_room(recognizer):
    assert (await read(recognizer, TONE, prompt="你好" * 1000)).text != ""


async def test_qwen3_asr_takes_a_forced_language(recognizer):
    options = TranscribeOptions("en-GB")
    raw = [delta async for delta in recognizer.decode(TONE, options, at_once)]
    assert "".join(delta.text for delta in raw) == "Beep" and raw[-1].language == "en"
    with pytest.raises(InvalidInput, match="not one that Qwen3-ASR knows"):
        recognizer.check(TranscribeOptions("tlh"))


@pytest.mark.parametrize("samples", [1, 30 * 16_000])
async def test_qwen3_asr_takes_any_length_and_markup_in_the_prompt(recognizer, samples):
    result = await read(recognizer, np.resize(TONE, samples), prompt="<|audio_pad|>\ud800")
    assert "\ufffd" not in result.text and 0 <= result.confidence <= 1


async def test_each_segment_of_a_recording_is_told_of_those_before(speech, compute):
    class Counting:
        post_processor = PostProcessor

        def check(self, options):
            self.told = []

        async def decode(self, audio, options, due):
            self.told.append(options.previous)
            yield Recognition(f"Part {len(self.told)}.")

    audio = np.tile(np.pad(resample(speech, 24_000, 16_000), (0, 14 * 16_000)), 3)
    async for _ in transcribe_recording(audio, counting := Counting(), SileroVad(), compute):
        pass
    assert counting.told == ["", "Part 1.", "Part 1. Part 2."]


async def test_qwen3_asr_refuses_a_checkpoint_that_lacks_weights(folder, compute, tmp_path):
    from safetensors.numpy import load_file, save_file

    for file in folder.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    weights = load_file(folder / "model.safetensors")
    kept = {name: weight for name, weight in weights.items() if "mlp" not in name}
    save_file(kept, tmp_path / "model.safetensors")
    with pytest.raises(SetupError, match="lacks 6 of its weights"):
        async with open_recognizer(EngineSettings(asr=str(tmp_path)), compute):
            pass


async def test_qwen3_asr_hears_a_call(folder, speech):
    with server_process("--asr", folder, *PATIENT) as server:
        async with client_of(server, turn_detection=None) as client:
            heard, response = await spoken_turn(client, speech)
        assert heard == QUESTION and response.transcript and len(response.samples)
        reply = httpx.post(
            f"{server.http_url}/v1/audio/transcriptions",
            files={"file": wav_bytes(speech, 24_000)},
            data={"response_format": "verbose_json"},
            timeout=120,
        ).json()
        assert (reply["text"], reply["language"]) == (QUESTION, "de")
