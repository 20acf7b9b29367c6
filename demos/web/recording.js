// The call as a stereo WAV: the caller on the left, what was played on the right.

import { RATE, toInt16 } from "./pcm.js";

const FRAMES_PER_BLOB = 500;
const BYTES_PER_PAIR = 4;

export class Recording {
  #blobs;
  #recent = [];

  /** `blobs` are samples that it starts with. */
  constructor(blobs = []) {
    this.#blobs = blobs;
  }

  addFrame(caller, assistant) {
    const pairs = new Int16Array(2 * caller.length);
    for (let index = 0; index < caller.length; index++) {
      pairs[2 * index] = toInt16(caller[index]);
      pairs[2 * index + 1] = toInt16(assistant[index]);
    }
    // A browser can move blobs to disk, so a long call does not fill the tab's memory.
    if (this.#recent.push(pairs) === FRAMES_PER_BLOB) {
      this.#blobs.push(new Blob(this.#recent.splice(0)));
    }
  }

  toWav() {
    const data = new Blob([...this.#blobs, ...this.#recent]);
    const u32 = (...values) => Uint32Array.from(values);
    const u16 = (...values) => Uint16Array.from(values);
    const [pcm, channels, bits] = [1, 2, 16];
    const format = [u16(pcm, channels), u32(RATE, RATE * BYTES_PER_PAIR), u16(BYTES_PER_PAIR, bits)];
    const parts = ["RIFF", u32(36 + data.size), "WAVE", "fmt ", u32(16), ...format];
    return new Blob([...parts, "data", u32(data.size), data], { type: "audio/wav" });
  }
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
