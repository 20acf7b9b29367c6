"""A Pipecat pipeline that greets, and then hears a question."""

import asyncio
import json
import sys

from microphone import Microphone
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.workers.runner import WorkerRunner

report = {"errors": [], "heard": [], "replies": []}


class Witness(FrameProcessor):
    def __init__(self, replies):
        super().__init__()
        self._replies, self._reply = replies, {"text": "", "audio_bytes": 0}

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        match frame:
            case frames.ErrorFrame():
                report["errors"].append(frame.error)
            case frames.TranscriptionFrame():
                report["heard"].append(frame.text)
            case frames.TTSAudioRawFrame():
                self._reply["audio_bytes"] += len(frame.audio)
            case frames.TTSTextFrame():
                self._reply["text"] += frame.text
            case frames.LLMFullResponseEndFrame():
                self._replies.put_nowait(self._reply)
                self._reply = {"text": "", "audio_bytes": 0}
        await self.push_frame(frame, direction)


async def main(url, question):
    llm = OpenAIRealtimeLLMService(api_key="any", base_url=f"{url}/v1/realtime")
    user, assistant = LLMContextAggregatorPair(
        LLMContext([{"role": "user", "content": "Say hello, in one short sentence."}])
    )
    replies, microphone = asyncio.Queue(), Microphone()
    pipeline = Pipeline([user, Witness(replies), llm, Witness(replies), assistant])
    worker = PipelineWorker(pipeline, params=PipelineParams(audio_in_sample_rate=24_000))

    async def push(data):
        await worker.queue_frame(frames.InputAudioRawFrame(data, 24_000, 1))

    async def converse():
        await worker.queue_frame(frames.LLMRunFrame())
        feeding = asyncio.create_task(microphone.feed(push))
        report["replies"].append(await replies.get())
        await asyncio.sleep(1)
        microphone.say(question)
        report["replies"].append(await replies.get())
        feeding.cancel()
        await worker.queue_frame(frames.EndFrame())

    runner = WorkerRunner()
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), converse())
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))
