"""A Pipecat pipeline on its Live service, with a Responses delegation and one tool."""

import asyncio
import json
import sys

from microphone import Microphone
from pipecat.adapters.schemas.function_schema import FunctionSchema
from pipecat.adapters.schemas.tools_schema import ToolsSchema
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.live.llm import OpenAILiveLLMService
from pipecat.services.openai.responses.llm import OpenAIResponsesLLMSettings
from pipecat.workers.runner import WorkerRunner

report = {"errors": [], "heard": [], "replies": [], "calls": []}


class Witness(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        match frame:
            case frames.ErrorFrame():
                report["errors"].append(frame.error)
            case frames.TranscriptionFrame():
                report["heard"].append(frame.text)
            case frames.LLMFullResponseStartFrame():
                report["replies"].append("")
            case frames.TTSTextFrame():
                report["replies"][-1] += frame.text
        await self.push_frame(frame, direction)


async def clock(params):
    report["calls"].append(params.function_name)
    await params.result_callback("12:00")


async def until_said(word):
    while not any(word in reply for reply in report["replies"]):
        await asyncio.sleep(0.05)


async def main(url, request, interruption):
    delegation = OpenAILiveLLMService.ResponsesDelegation(OpenAIResponsesLLMSettings(model="any"))
    llm = OpenAILiveLLMService(
        api_key="any", base_url=f"{url}/v1/live/sessions", delegation=delegation
    )
    llm.register_function("clock", clock)
    tools = ToolsSchema([FunctionSchema("clock", "The time.", {}, [])])
    user, assistant = LLMContextAggregatorPair(
        LLMContext([{"role": "developer", "content": "Greet the caller."}], tools)
    )
    microphone = Microphone()
    pipeline = Pipeline([user, Witness(), llm, Witness(), assistant])
    worker = PipelineWorker(pipeline, params=PipelineParams(audio_in_sample_rate=24_000))

    async def push(data):
        await worker.queue_frame(frames.InputAudioRawFrame(data, 24_000, 1))

    async def converse():
        await worker.queue_frame(frames.LLMRunFrame())
        feeding = asyncio.create_task(microphone.feed(push))
        await until_said("Welcome")
        await asyncio.sleep(1)
        microphone.say(request)
        await until_said("six")  # Any sooner, it would be the rest of the request.
        microphone.say(interruption)
        await until_said("noon")
        await asyncio.sleep(1)
        feeding.cancel()
        await worker.queue_frame(frames.EndFrame())

    runner = WorkerRunner()
    await runner.add_workers(worker)
    async with asyncio.timeout(60):
        await asyncio.gather(runner.run(), converse())
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))
