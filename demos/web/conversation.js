// Who said what, and how much of it was heard. Knows nothing of the page.

const TRANSCRIPTION = "conversation.item.input_audio_transcription";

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
        return this.#turn(event.item_id, "caller");
      case `${TRANSCRIPTION}.delta`:
        return edit(event.item_id, ({ text }) => ({ text: text + event.delta }));
      case `${TRANSCRIPTION}.completed`:
        return edit(event.item_id, () => ({ text: event.transcript, done: true }));
      case `${TRANSCRIPTION}.failed`:
        return edit(event.item_id, () => ({ done: true }));
      case "conversation.item.created": {
        const typed = event.item.content?.find((part) => part.type === "input_text");
        if (!typed) return undefined;
        return Object.assign(this.#turn(event.item.id, "caller"), { text: typed.text, done: true });
      }
      case "response.created":
        return this.#turn(reply, "assistant");
      case "response.audio_transcript.delta":
        return edit(reply, ({ text, words }) => ({
          text: text + event.delta,
          words: words.concat(event.words ?? []),
        }));
      case "turn.timing":
        return edit(reply, () => ({ timing: { totalMs: event.total_ms, stages: event.stages } }));
      case "response.done":
        return edit(reply, ({ interrupted }) => ({
          done: true,
          interrupted: interrupted || event.response.status === "cancelled",
        }));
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

  transcript() {
    const spoken = [...this.#turns.values()].filter((turn) => turn.text.trim());
    return spoken.map((turn) => `${sentence(turn)}\n`).join("");
  }

  #turn(id, who) {
    if (!this.#turns.has(id)) this.#turns.set(id, { id, who, text: "", words: [], playedMs: 0 });
    return this.#turns.get(id);
  }
}

export const NAMES = { caller: "You", assistant: "Assistant" };

/** A turn's text as [heard, not heard]. After a cut, the server's account is the one that counts. */
export function split({ text, words, playedMs, kept, done, interrupted }) {
  const whole = text.trim();
  const begun = words.filter((word) => word.start_ms < playedMs).map((word) => word.text);
  const complete = words.length === 0 || (done && !interrupted);
  const heard = (kept ?? (complete ? whole : begun.join(""))).trim().length;
  return [whole.slice(0, heard), whole.slice(heard)];
}

export function sentence(turn) {
  return `${NAMES[turn.who]}: ${split(turn)[0]}${turn.interrupted ? " [interrupted]" : ""}`;
}
