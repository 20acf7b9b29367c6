// Who said what, and how much of it was heard. Knows nothing of the page.

export const TRANSCRIPTION = "conversation.item.input_audio_transcription";
const SPEAKERS = { user: "caller", assistant: "assistant" };
const TURNS_REPLAYED = 150;

export class Conversation {
  #turns = new Map();

  /** Returns the turn that the event changed, if any. */
  apply(event) {
    const edit = (id, change) => {
      const turn = this.#turns.get(id);
      return turn && Object.assign(turn, change(turn));
    };
    const reply = `item_${event.response_id ?? event.response?.id}`;
    switch (event.type) {
      case "input_audio_buffer.speech_started":
      case "input_audio_buffer.committed":
        return event.item_id && this.#turn(event.item_id, "caller");
      case `${TRANSCRIPTION}.delta`:
        return edit(event.item_id, ({ text }) => ({ text: text + event.delta }));
      case `${TRANSCRIPTION}.completed`:
        return edit(event.item_id, () => ({ text: event.transcript, done: true }));
      case `${TRANSCRIPTION}.failed`:
        return Object.assign(this.#turn(event.item_id, "caller"), { done: true, failed: true });
      case "conversation.item.created": {
        const { call_id, output } = event.item;
        const answered = ({ text }) => ({ text: `${text} → ${output}`, output, done: true });
        if (output !== undefined) return edit(call_id, answered);
        const { id, role, content } = event.item;
        const text = content?.find((part) => part.text !== undefined)?.text;
        if (text === undefined || !SPEAKERS[role]) return undefined;
        return Object.assign(this.#turn(id, SPEAKERS[role]), { text, done: true });
      }
      case "response.function_call_arguments.done":
      case "server_tool.called": {
        const call = { call_id: event.call_id, name: event.name, arguments: event.arguments };
        const text = `${call.name}(${call.arguments === "{}" ? "" : call.arguments})`;
        return Object.assign(this.#turn(call.call_id, "tool"), { call, text });
      }
      case "server_tool.done":
        return edit(event.call_id, () => ({ done: true }));
      case "response.created":
        return this.#turn(reply, "assistant");
      case "response.audio_transcript.delta":
        return edit(reply, ({ text, words }) => ({
          text: text + event.delta,
          words: words.concat(event.words ?? []),
        }));
      case "turn.timing":
        return edit(reply, () => ({ timing: { totalMs: event.total_ms, stages: event.stages } }));
      case "response.done": {
        const { status } = event.response;
        if (status === "failed") this.#turn(reply, "assistant").failed = true;
        return edit(reply, ({ interrupted }) => ({
          done: true,
          interrupted: interrupted || status === "cancelled",
        }));
      }
      case "conversation.item.truncated":
        return edit(event.item_id, ({ text }) => ({
          text: event.unheard ? `${event.transcript.trim()} ${event.unheard.trim()}` : text,
          kept: event.transcript,
          interrupted: true,
        }));
    }
  }

  played(responseId, playedMs) {
    const turn = this.#turns.get(`item_${responseId}`);
    return turn && Object.assign(turn, { playedMs });
  }

  /** The call is over. Returns the turns that it cut off. */
  hangUp() {
    const open = [...this.#turns.values()].filter((turn) => !turn.done);
    for (const turn of open) Object.assign(turn, { done: true, interrupted: turn.who !== "caller" });
    return open;
  }

  /** The latest of what was heard, as items that a new session can be given. */
  items() {
    return [...this.#turns.values()].slice(-TURNS_REPLAYED).flatMap(itemsOf);
  }

  transcript() {
    const spoken = [...this.#turns.values()].filter((turn) => turn.text.trim() || turn.failed);
    return spoken.map((turn) => `${sentence(turn)}\n`).join("");
  }

  #turn(id, who) {
    if (!this.#turns.has(id)) this.#turns.set(id, { id, who, text: "", words: [], playedMs: 0 });
    return this.#turns.get(id);
  }
}

export const NAMES = { caller: "You", assistant: "Assistant", tool: "Tool" };

/** A turn's text as [heard, not heard]. After a cut, the server's account is the one that counts. */
export function split({ text, words, playedMs, kept, done, interrupted }) {
  const whole = text.trim();
  const begun = words.filter((word) => word.start_ms < playedMs).map((word) => word.text);
  const complete = words.length === 0 || (done && !interrupted);
  const heard = (kept ?? (complete ? whole : begun.join(""))).trim().length;
  return [whole.slice(0, heard), whole.slice(heard)];
}

function itemsOf(turn) {
  const { id, who, call, output } = turn;
  if (who === "tool") {
    if (output === undefined) return [];
    return [
      { id: `asked_${id}`, type: "function_call", ...call },
      { id: `answered_${id}`, type: "function_call_output", call_id: id, output },
    ];
  }
  const [text] = split(turn);
  const [role, type] = who === "caller" ? ["user", "input_text"] : ["assistant", "text"];
  return text ? [{ id, type: "message", role, content: [{ type, text }] }] : [];
}

export function sentence(turn) {
  const remark = turn.failed ? "[failed]" : turn.interrupted && "[interrupted]";
  return [`${NAMES[turn.who]}:`, split(turn)[0], remark].filter(Boolean).join(" ");
}
