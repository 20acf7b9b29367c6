// Whose turn it is, as far as the page can tell from the server's events and its own microphone.

const VOICE_LEVEL = 0.05;
const LONGEST_WAIT_MS = 15000;
// A socket can be dead for this long before the page notices.
const UNNOTICED_MS = 15000;

export class Floor {
  /** The id of the response that the server has not finished. */
  openResponse = null;
  #speaking = false;
  #askedAt = -Infinity;
  #voiceAt = -Infinity;

  addEvent(event) {
    switch (event.type) {
      case "input_audio_buffer.speech_started":
        this.#speaking = true;
        break;
      case "input_audio_buffer.speech_stopped":
        this.#speaking = false;
        this.asked();
        break;
      case "response.created":
        this.openResponse = event.response.id;
        this.#settle();
        break;
      case "response.listen":
        if (event.response.metadata.reason !== "speech") this.#settle();
        break;
      case "response.done":
        this.openResponse = null;
    }
  }

  /** The caller has ended a turn, and is owed an answer. */
  asked() {
    this.#askedAt = Date.now();
  }

  hear(samples) {
    if (samples.some((sample) => sample > VOICE_LEVEL)) this.#voiceAt = Date.now();
  }

  get silent() {
    return !this.#speaking && !this.openResponse && Date.now() - this.#askedAt > LONGEST_WAIT_MS;
  }

  /** Whether the caller has spoken or typed, from just before `time` on, and has had no answer. */
  unansweredSince(time) {
    return Math.max(this.#askedAt, this.#voiceAt) > time - UNNOTICED_MS;
  }

  #settle() {
    this.#speaking = false;
    this.#askedAt = this.#voiceAt = -Infinity;
  }
}
