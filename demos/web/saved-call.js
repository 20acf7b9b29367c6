// Reads the files that `--record-dir` keeps of a call, as the events and frames of a live one.

import { FRAME, FRAME_MS } from "./pcm.js";
import { Problem } from "./problems.js";

const VERSION = 1;
const WAV_HEADER_BYTES = 44;
const DECISIONS = {
  listen: { type: "response.listen", response: { metadata: { reason: "speech" } } },
  stay_silent: { type: "response.listen", response: { metadata: {} } },
  end_turn: { type: "input_audio_buffer.committed" },
  hold: { type: "overlap.decision", action: "listen" },
  resume: { type: "overlap.decision", action: "drop" },
  yield: { type: "overlap.decision", action: "barge_in" },
};

export class SavedCall {
  /** Each has the number of the `frame` at which it happened. */
  events;
  frames;
  #pairs;

  /** Takes the record and, if there is any, its audio. Throws a Problem. */
  static async read(files) {
    const isAudio = ({ name }) => /\.wav$/i.test(name);
    const record = files.find((file) => !isAudio(file));
    if (!record) throw new Problem("unreadable");
    try {
      const audio = await files.find(isAudio)?.slice(WAV_HEADER_BYTES).arrayBuffer();
      return new SavedCall(entriesOf(await record.text()), audio ?? new ArrayBuffer(0));
    } catch (error) {
      throw error instanceof Problem ? error : new Problem("unreadable");
    }
  }

  constructor(entries, audio) {
    const messages = new Map(entries.filter(isMessage).map((each) => [each.item_id, each.text]));
    this.events = entries.flatMap((entry) => {
      const frame = Math.round((entry.at_s * 1000) / FRAME_MS) || 0;
      return eventsFor(entry, messages).map((event) => ({ ...event, frame }));
    });
    this.#pairs = new Int16Array(audio, 0, Math.floor(audio.byteLength / 2));
    const audioFrames = Math.ceil(this.#pairs.length / 2 / FRAME);
    this.frames = Math.max(audioFrames, this.events.at(-1)?.frame ?? 0);
  }

  /** [caller, assistant], which are silent past the end of the audio. */
  frame(number) {
    const sample = (side, index) => (this.#pairs[2 * (number * FRAME + index) + side] ?? 0) / 32768;
    return [0, 1].map((side) => Float32Array.from({ length: FRAME }, (_, at) => sample(side, at)));
  }
}

function entriesOf(text) {
  const lines = text.split("\n");
  // A server that was killed may have left half of its last line.
  if (!isJson(lines.at(-1))) lines.pop();
  const [header, ...entries] = lines.filter((line) => line.trim()).map((line) => JSON.parse(line));
  if (header.format !== "antiphon-call") throw new Problem("unreadable");
  if (header.version !== VERSION) throw new Problem("newerRecording");
  return entries;
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function isMessage({ type }) {
  return type === "message";
}

function eventsFor(entry, messages) {
  const { item_id, response_id, call_id } = entry;
  const added = (item) => [{ type: "conversation.item.created", item }];
  const whole = String(messages.get(item_id) ?? "");
  switch (entry.type) {
    case "decision":
      return entry.decisions.flatMap((decision) => DECISIONS[decision] ?? []);
    case "speech_started":
      return [{ type: "input_audio_buffer.speech_started", item_id }];
    case "message":
      if (entry.role !== "user") return [];
      return added({ id: item_id, content: [{ type: "input_text", text: whole }] });
    case "reply_started":
      return [
        { type: "response.created", response: { id: response_id } },
        { type: "response.audio_transcript.delta", response_id, delta: whole },
      ];
    case "cut": {
      const transcript = String(entry.text);
      // A call that ends on the reply's last word cuts nothing off.
      if (transcript === whole) return [];
      const unheard = whole.slice(transcript.length);
      return [{ type: "conversation.item.truncated", item_id, transcript, unheard }];
    }
    case "response_done": {
      const cut = ["interrupted", "cancelled"].includes(entry.outcome);
      const status = cut ? "cancelled" : "completed";
      return [{ type: "response.done", response: { id: response_id, status } }];
    }
    case "timing": {
      const total_ms = Object.values(entry.stages).reduce((sum, ms) => sum + ms, 0);
      return [{ type: "turn.timing", response_id, total_ms, stages: entry.stages }];
    }
    case "tool_call":
      return [{ ...entry, type: "response.function_call_arguments.done" }];
    case "tool_result":
      return added({ type: "function_call_output", call_id, output: String(entry.output) });
    default:
      return [];
  }
}
