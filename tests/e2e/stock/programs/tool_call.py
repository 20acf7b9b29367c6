"""Asks in text for something that needs a tool, and runs it, with one of the three frameworks."""

import asyncio
import json
import sys

QUESTION = "What is the weather?"
report = {"errors": [], "tool_runs": 0, "audio_bytes": 0}


async def weather():
    report["tool_runs"] += 1
    await asyncio.sleep(0.2)
    return "sunny"


async def agents(url):
    from agents import function_tool
    from agents.realtime import RealtimeAgent, RealtimeRunner

    agent = RealtimeAgent("Assistant", tools=[function_tool(weather)])
    config, turns_left = {"url": f"{url}/v1/realtime", "api_key": "any"}, 2
    async with await RealtimeRunner(agent).run(model_config=config) as session:
        await session.send_message(QUESTION)
        async for event in session:
            if event.type == "error":
                report["errors"].append(repr(event.error))
            elif event.type == "audio":
                report["audio_bytes"] += len(event.audio.data)
            elif event.type == "agent_end" and not (turns_left := turns_left - 1):
                break


async def livekit(url):
    import aiohttp
    from livekit.agents import llm
    from livekit.plugins.openai.realtime import RealtimeModel

    async def listen(generation):
        async for message in generation.message_stream:
            async for frame in message.audio_stream:
                report["audio_bytes"] += 2 * frame.samples_per_channel

    async def run_tools(generation, session):
        async for call in generation.function_stream:
            result = llm.FunctionCallOutput(
                name=call.name, call_id=call.call_id, output=await weather(), is_error=False
            )
            context = session.chat_ctx.copy()
            context.items.append(result)
            await session.update_chat_ctx(context)

    async with aiohttp.ClientSession() as http:
        session = RealtimeModel(base_url=f"{url}/v1", api_key="any", http_session=http).session()
        session.on("error", lambda error: report["errors"].append(repr(error)))
        await session.update_tools([llm.function_tool(weather)])
        generation = await session.generate_reply(instructions=QUESTION)
        await asyncio.gather(listen(generation), run_tools(generation, session))
        await listen(await session.generate_reply())
        await session.aclose()


async def pipecat(url):
    from pipecat.adapters.schemas.function_schema import FunctionSchema
    from pipecat.adapters.schemas.tools_schema import ToolsSchema
    from pipecat.frames import frames
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
    from pipecat.processors.frame_processor import FrameProcessor
    from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
    from pipecat.workers.runner import WorkerRunner

    ends = asyncio.Queue()

    class Witness(FrameProcessor):
        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if isinstance(frame, frames.ErrorFrame):
                report["errors"].append(frame.error)
            elif isinstance(frame, frames.TTSAudioRawFrame):
                report["audio_bytes"] += len(frame.audio)
            elif isinstance(frame, frames.LLMFullResponseEndFrame):
                ends.put_nowait(frame)
            await self.push_frame(frame, direction)

    async def handle(params):
        await params.result_callback(await weather())

    llm = OpenAIRealtimeLLMService(api_key="any", base_url=f"{url}/v1/realtime")
    llm.register_function("weather", handle)
    tools = ToolsSchema([FunctionSchema("weather", "Tells the weather.", {}, [])])
    user, assistant = LLMContextAggregatorPair(
        LLMContext([{"role": "user", "content": QUESTION}], tools)
    )
    worker = PipelineWorker(Pipeline([user, Witness(), llm, Witness(), assistant]))

    async def converse():
        await worker.queue_frame(frames.LLMRunFrame())
        await ends.get()
        await ends.get()
        await worker.queue_frame(frames.EndFrame())

    runner = WorkerRunner()
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), converse())


client, url = sys.argv[1:]
asyncio.run({"agents": agents, "livekit": livekit, "pipecat": pipecat}[client](url))
print(json.dumps(report))
