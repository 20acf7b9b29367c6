// Reads the files that `--record-dir` keeps of a call, as the events and frames of a live one.

import { TRANSCRIPTION } from "./conversation.js";
import { FRAME, FRAME_MS, RATE } from "./pcm.js";
import { Problem } from "./problems.js";
import { samplesIn } from "./wav.js";

const VERSION = 1;
const BYTES_PER_PAIR = 4;
// How far the audio may run past the record's end, and how much of it a killed server may lose.
const OVERHANG_S = 0.31;
const UNWRITTEN_S = 12;
const STATUSES = { interrupted: "cancelled", cancelled: "cancelled", failed: "failed" };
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
  /** The samples as a Blob, or null if only the record was given. */
  audio;
  #pairs;

  /** Takes the files that a user has chosen: a record, and perhaps its audio. Throws a Problem. */
  static async fromFiles(files) {
    const isAudio = ({ name }) => /\.wav$/i.test(name);
    const [record, ...others] = files.toSorted((a, b) => isAudio(a) - isAudio(b));
    if (isAudio(record) || others.length > 1) throw new Problem("unreadable");
    return SavedCall.read(record, others[0]);
  }

  /** Throws a Problem. */
  static async read(record, wav) {
    try {
      const entries = entriesOf(await record.text());
      const audio = wav ? await samplesIn(wav) : null;
      if (wav && !audio) throw new Problem("notItsFormat");
      if (audio && !belongTogether(entries, audio)) throw new Problem("anotherCallsAudio");
      return new SavedCall(entries, audio, (await audio?.arrayBuffer()) ?? new ArrayBuffer(0));
    } catch (error) {
      throw error instanceof Problem ? error : new Problem("unreadable");
    }
  }

  constructor(entries, audio, bytes) {
    const whole = overview(entries);
    this.events = entries.flatMap((entry) => {
      const frame = Math.round((entry.at_s * 1000) / FRAME_MS) || 0;
      return eventsFor(entry, whole).map((event) => ({ ...event, frame }));
    });
    this.audio = audio;
    this.#pairs = new Int16Array(bytes, 0, Math.floor(bytes.byteLength / 2));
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

/** By their lengths. Older records give the audio's only roughly, and unfinished ones not at all. */
function belongTogether(entries, audio) {
  const pairs = Math.floor(audio.size / BYTES_PER_PAIR);
  const last = entries.at(-1) ?? { at_s: 0 };
  if (last.audio_frames !== undefined) return pairs === last.audio_frames;
  const beyondS = pairs / RATE - last.at_s;
  return last.type === "end" ? beyondS > -0.001 && beyondS < OVERHANG_S : beyondS > -UNWRITTEN_S;
}

/** What an entry's events depend on, and only other entries say. */
function overview(entries) {
  const texts = new Map();
  const replies = new Set();
  const typed = new Set();
  // The server times a reply from the caller's last sound, so one to a typed turn is timed here.
  const typedMs = new Map();
  let typedAt = null;
  for (const { type, item_id, response_id, role, text, spoken, at_s } of entries) {
    if (type === "message") texts.set(item_id, String(text ?? ""));
    if (type === "reply_started") {
      replies.add(item_id);
      if (typedAt !== null) typedMs.set(response_id, (at_s - typedAt) * 1000);
    }
    if (type === "reply_started" || type === "speech_started") typedAt = null;
    if (type !== "message" || spoken || replies.has(item_id)) continue;
    typedAt = role === "user" ? at_s : null;
    if (role === "user") typed.add(item_id);
    // A line of the assistant's that it never spoke was carried over, with all that came before.
    else if (role === "assistant" && replies.size === 0) typed.clear();
  }
  return { texts, replies, typed, typedMs };
}

function eventsFor(entry, { texts, replies, typed, typedMs }) {
  const { item_id, response_id, call_id, role } = entry;
  const added = (item) => ({ type: "conversation.item.created", item });
  const timed = (total_ms, stages) => ({ type: "turn.timing", response_id, total_ms, stages });
  const whole = texts.get(item_id) ?? "";
  switch (entry.type) {
    case "decision":
      return entry.decisions.flatMap((decision) => DECISIONS[decision] ?? []);
    case "speech_started":
      return [{ type: "input_audio_buffer.speech_started", item_id }];
    case "not_recognized":
      return [{ type: `${TRANSCRIPTION}.failed`, item_id }];
    case "message":
      if (replies.has(item_id)) return [];
      return [
        added({ id: item_id, role, content: [{ text: whole }] }),
        ...(typed.has(item_id) ? [{ type: "page.typed" }] : []),
      ];
    case "reply_started":
      return [
        { type: "response.created", response: { id: response_id } },
        { type: "response.audio_transcript.delta", response_id, delta: whole },
        ...(typedMs.has(response_id) ? [timed(typedMs.get(response_id), {})] : []),
      ];
    case "cut": {
      const transcript = String(entry.text);
      const unheard = String(entry.unheard || whole.slice(transcript.length));
      // A call that ends on the reply's last word cuts nothing off.
      if (!unheard.trim()) return [];
      return [{ type: "conversation.item.truncated", item_id, transcript, unheard }];
    }
    case "response_done": {
      const status = STATUSES[entry.outcome] ?? "completed";
      return [{ type: "response.done", response: { id: response_id, status } }];
    }
    case "timing": {
      const totalMs = Object.values(entry.stages).reduce((sum, ms) => sum + ms, 0);
      return typedMs.has(response_id) ? [] : [timed(totalMs, entry.stages)];
    }
    case "tool_call":
      return [{ ...entry, type: "response.function_call_arguments.done" }];
    case "tool_result":
      return [added({ type: "function_call_output", call_id, output: String(entry.output) })];
    default:
      return [];
  }
}
