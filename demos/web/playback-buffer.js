// Decides which sample plays next. Audio that follows a silence is held back by a cushion, which
// grows each time the network lets a reply run dry and shrinks after each reply that it does not.

import { RATE } from "./pcm.js";

const MS = RATE / 1000;
const LEAST_CUSHION = 20 * MS;
const MOST_CUSHION = 260 * MS;
const GROWTH = 40 * MS;
const DECAY = 10 * MS;
const FADE = 5 * MS;

export class PlaybackBuffer {
  #queue = [];
  #cushion = LEAST_CUSHION;
  #wait = 0;
  #arriving = null; // The reply that should have more audio on its way.
  #ranDry = false;
  #played = new Map();

  add(responseId, samples) {
    if (this.#queue.length === 0) {
      if (responseId === this.#arriving) {
        this.#cushion = Math.min(this.#cushion + GROWTH, MOST_CUSHION);
        this.#ranDry = true;
      }
      this.#wait = this.#cushion;
    }
    this.#arriving = responseId;
    if (samples.length) this.#queue.push({ responseId, samples, offset: 0 });
  }

  /** The server is holding the reply, so the silence to come is not the network's fault. */
  hold() {
    this.#arriving = null;
  }

  finish() {
    if (!this.#ranDry) this.#cushion = Math.max(this.#cushion - DECAY, LEAST_CUSHION);
    this.#ranDry = false;
    this.#arriving = null;
  }

  /** Drops the queue, but for a fade too short to hear as anything other than a clean stop. */
  stop() {
    const playing = this.#wait === 0 && this.#queue[0];
    const tail = playing ? playing.samples.subarray(playing.offset, playing.offset + FADE) : [];
    const samples = tail.map((sample, index) => sample * (1 - (index + 1) / tail.length));
    this.#queue = samples.length ? [{ responseId: playing.responseId, samples, offset: 0 }] : [];
    this.#wait = 0;
    this.#arriving = null;
  }

  take(count) {
    const output = new Float32Array(count);
    let filled = Math.min(this.#wait, count);
    this.#wait -= filled;
    while (filled < count && this.#queue.length) {
      const piece = this.#queue[0];
      const part = piece.samples.subarray(piece.offset, piece.offset + count - filled);
      output.set(part, filled);
      filled += part.length;
      piece.offset += part.length;
      this.#played.set(piece.responseId, (this.#played.get(piece.responseId) ?? 0) + part.length);
      if (piece.offset === piece.samples.length) this.#queue.shift();
    }
    return output;
  }

  /** Samples played of each response since this was last called. */
  collectPlayed() {
    const played = this.#played;
    this.#played = new Map();
    return played;
  }
}
