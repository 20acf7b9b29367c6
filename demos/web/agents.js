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

const booking = {
  name: "book_table",
  description: "Book a table.",
  confirm: true,
  parameters: {
    type: "object",
    properties: {
      date: { type: "string", format: "date", description: "The day of the booking" },
      time: { type: "string", description: "The time, as HH:MM" },
      party_size: { type: "integer", minimum: 1, maximum: 12, description: "How many people" },
      name: { type: "string", description: "The caller's name" },
    },
    required: ["date", "time", "party_size", "name"],
  },
  run: () => "The table is booked.",
};

export const EXAMPLES = {
  restaurant: {
    name: "Restaurant, with a booking",
    hint: "say “I'd like to book a table for four”",
    instructions: "You work at the Harbour Bistro. It opens at 5 pm and closes at 11 pm.",
    tools: [booking],
  },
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

/** An agent from one of the server's own files, which brings its instructions and its tools. */
export function served({ id, locked }) {
  return { name: id, hint: `talk to ${id}`, instructions: "", tools: [], model: id, locked };
}

/** A tool as the server is told of it. */
export function declaration({ name, description, parameters, confirm }) {
  return { type: "function", name, description, parameters, confirm };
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
