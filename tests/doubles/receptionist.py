"""One scripted call for every way in: a greeting, a long reply, an interruption and a tool call."""

from antiphon.engine.llm.base import ToolCall, Usage
from tests.doubles.stages import COUNT, Script, ScriptedLlm

REQUEST, INTERRUPTION = "count please", "what time is it"


class Receptionist(ScriptedLlm):
    """Answers by what was said last, since real time decides how many drafts are written."""

    async def generate(self, request, due):
        self.requests.append(request)
        last = request.messages[-1] if request.messages else None
        if last is None or last.role == "system":
            yield "Welcome."
        elif "count" in last.text:
            yield COUNT
        elif last.role == "user" and request.tools:
            yield ToolCall(f"call_{len(self.requests)}", request.tools[0].name, "{}")
        else:
            yield "It is noon."
        yield Usage(10, 5)


def receptionist():
    return Script(Receptionist())
