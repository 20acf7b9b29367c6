// Example agents. A tool's `run` gets its arguments and the call, and returns words for the model.

const LONGEST_TIMER_S = 3600;

const clock = {
  name: "get_time",
  description: "Get the current time and day.",
  parameters: { type: "object", properties: {} },
  run() {
    const fields = { weekday: "long", hour: "numeric", minute: "2-digit" };
    return `It is ${new Date().toLocaleString("en-US", fields)}.`;
  },
};

const timer = {
  name: "set_timer",
  description: "Start a countdown timer.",
  parameters: {
    type: "object",
    properties: { seconds: { type: "integer", description: "How long, in seconds" } },
    required: ["seconds"],
  },
  run({ seconds }, call) {
    if (!(seconds > 0 && seconds <= LONGEST_TIMER_S)) {
      throw new Error(`a timer takes from 1 to ${LONGEST_TIMER_S} seconds`);
    }
    setTimeout(() => call.announce(`Your ${seconds} second timer is up.`), seconds * 1000);
    return `The timer is set for ${seconds} seconds.`;
  },
};

export const AGENTS = {
  assistant: { name: "Assistant", hint: "ask for a story", instructions: "", tools: [] },
  timekeeper: {
    name: "Timekeeper, with tools",
    hint: "ask the time, or for a ten second timer",
    instructions: "You tell the time and set timers, with your tools. Keep your answers short.",
    tools: [clock, timer],
  },
  storyteller: {
    name: "Storyteller",
    hint: "name an animal, then interrupt",
    instructions: "You are a storyteller. Whatever the caller names, tell a long story about it.",
    tools: [],
  },
  cafe: {
    name: "Café counter",
    hint: "order a coffee",
    instructions:
      "You take orders at the Harbour Café. Coffee is 3 dollars, tea is 2 dollars and cake is " +
      "4 dollars. The café closes at 6 pm. Keep your answers short.",
    tools: [],
  },
};

/** A tool as the server is told of it. */
export function declaration({ name, description, parameters }) {
  return { type: "function", name, description, parameters };
}

/** What to tell the model, which is also told if it has called a tool wrongly. */
export function runTool(tools, { name, arguments: json }, call) {
  try {
    const tool = tools.find((each) => each.name === name);
    if (!tool) throw new Error(`there is no tool named ${name}`);
    return tool.run(JSON.parse(json), call);
  } catch (error) {
    return `Error: ${error.message}`;
  }
}
