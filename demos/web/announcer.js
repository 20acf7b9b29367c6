// Has the assistant say things of the page's own, such as that a timer is up, at the next silence.

const LOOK_EVERY_MS = 200;
const SILENCE_MS = 800;

export class Announcer {
  #waiting = [];
  #isSilent;
  #say;
  #silentMs = 0;
  #response = null;
  #begun = false;
  #ticker = setInterval(() => this.#look(), LOOK_EVERY_MS);

  /** `say(response)` asks the server for a response. */
  constructor(isSilent, say) {
    this.#isSilent = isSilent;
    this.#say = say;
  }

  add(text) {
    this.#waiting.push(text);
  }

  /** A text leaves the queue only once some of it has been said, in a session that lasted. */
  addEvent(event) {
    const response = event.response_id ?? event.response?.id;
    if (event.type === "response.created") {
      this.#response = event.response.metadata?.announcement ? response : null;
      this.#begun = false;
    } else if (response && response === this.#response) {
      this.#begun ||= event.type === "response.audio_transcript.delta";
      const over = this.#begun || event.response?.status !== "cancelled";
      if (event.type === "response.done" && over) this.#waiting.shift();
    }
  }

  close() {
    clearInterval(this.#ticker);
  }

  #look() {
    this.#silentMs = this.#isSilent() ? this.#silentMs + LOOK_EVERY_MS : 0;
    if (this.#silentMs < SILENCE_MS || !this.#waiting.length) return;
    this.#silentMs = 0;
    this.#say({ say: this.#waiting[0], metadata: { announcement: "yes" } });
  }
}
