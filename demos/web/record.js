// What the page shows and keeps of a call: the captions, the timeline and the recording.

import { Captions } from "./captions.js";
import { Conversation } from "./conversation.js";
import { $ } from "./dom.js";
import { FormCard } from "./form.js";
import { Recording, download } from "./recording.js";
import { Timeline } from "./timeline.js";

export class CallRecord {
  #captions = new Captions();
  #timeline = new Timeline($("timeline"));
  #form = new FormCard();
  #current = null;
  #previous = null;

  constructor() {
    $("save-audio").onclick = () => saveAudio(this.#current);
    $("save-transcript").onclick = () => saveTranscript(this.#current);
    $("save-previous").onclick = () => {
      saveTranscript(this.#previous);
      saveAudio(this.#previous);
    };
  }

  /**
   * Makes way for another call, or for the replay of a `saved` one. The last call in which anything
   * was said can still be saved.
   */
  begin(saved = null) {
    if (this.history().length) this.#previous = this.#current;
    const recording = new Recording(saved?.audio ? [saved.audio] : []);
    this.#current = { conversation: new Conversation(), recording, fromFile: Boolean(saved) };
    this.#form.clear();
    this.#captions.clear();
    this.#timeline.clear();
    $("reply-time").textContent = "–";
    $("save-audio").disabled = saved?.audio === null;
    $("save-transcript").disabled = false;
    $("save-previous").hidden = !this.#previous;
  }

  /** The items with which a new session can go on. Somebody else's saved call has none. */
  history() {
    return this.#current?.fromFile === false ? this.#current.conversation.items() : [];
  }

  addEvent(event) {
    if (event.type === "turn.timing") {
      $("reply-time").textContent = `${Math.round(event.total_ms)} ms`;
    }
    this.addToCaptions(event);
    this.#timeline.addEvent(event);
    this.#form.addEvent(event);
  }

  addToCaptions(event) {
    this.#captions.show(this.#current.conversation.apply(event));
  }

  addFrame(caller, assistant) {
    this.#timeline.addFrame(caller, assistant);
    if (!this.#current.fromFile) this.#current.recording.addFrame(caller, assistant);
  }

  played(responseId, playedMs) {
    this.#captions.show(this.#current.conversation.played(responseId, playedMs));
  }

  /** The session is over, and so is any turn that was under way. */
  hangUp() {
    this.#form.close();
    for (const turn of this.#current?.conversation.hangUp() ?? []) this.#captions.show(turn);
  }
}

function saveAudio({ recording }) {
  download(recording.toWav(), "antiphon-call.wav");
}

function saveTranscript({ conversation }) {
  download(new Blob([conversation.transcript()], { type: "text/plain" }), "antiphon-call.txt");
}
