// Plays a saved call aloud, and shows it to a view as if it were happening now.

import { AudioDevice } from "./audio.js";
import { Problem } from "./problems.js";

const LEAD_FRAMES = 10;

export class Replay {
  #saved;
  #view;
  #audio = new AudioDevice();
  #shown = 0;
  #queued = 0;
  #nextEvent = 0;
  #ended = false;

  /** The view is that of a Call. */
  constructor(saved, view) {
    this.#saved = saved;
    this.#view = view;
  }

  async start() {
    this.#view.onState("replaying");
    await this.#audio.start(() => this.#step()).catch(() => this.end(new Problem("audio")));
  }

  /** However early it is stopped, the whole conversation is left to read. */
  end(problem) {
    if (this.#ended) return;
    this.#ended = true;
    this.#audio.close();
    for (const event of this.#saved.events.slice(this.#nextEvent)) this.#view.onUnplayed(event);
    this.#view.onState("idle");
    if (problem) this.#view.onProblem(problem);
  }

  #step() {
    const { events, frames } = this.#saved;
    while (this.#queued < this.#shown + LEAD_FRAMES) {
      const [caller, assistant] = this.#saved.frame(this.#queued++);
      this.#audio.playback("add", "replay", caller.map((sample, at) => sample + assistant[at]));
    }
    while (events[this.#nextEvent]?.frame <= this.#shown) {
      this.#view.onEvent(events[this.#nextEvent++]);
    }
    this.#view.onFrame(...this.#saved.frame(this.#shown));
    if (++this.#shown > frames + LEAD_FRAMES) this.end();
  }
}
