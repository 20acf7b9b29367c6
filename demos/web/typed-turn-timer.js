// The server times a reply from the caller's last sound, so the page times a typed turn's itself.

export class TypedTurnTimer {
  #sentAt = null;
  #answer = null;

  start(sentAt) {
    this.#sentAt = sentAt;
    this.#answer = null;
  }

  /** The events to show for this one. */
  pass(event, now) {
    switch (event.type) {
      case "input_audio_buffer.speech_started":
        this.start(null);
        break;
      case "response.created":
        if (this.#sentAt !== null) this.#answer = event.response.id;
        break;
      case "turn.timing":
        if (event.response_id === this.#answer) return [];
        break;
      case "response.audio_transcript.delta": {
        if (this.#sentAt === null || event.response_id !== this.#answer) break;
        const timing = { response_id: this.#answer, total_ms: now - this.#sentAt, stages: {} };
        this.#sentAt = null;
        return [event, { type: "turn.timing", ...timing }];
      }
    }
    return [event];
  }
}
