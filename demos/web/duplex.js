// Captures and plays on one clock, so each frame holds the same 20 ms of both sides of the call.

import { FRAME, RATE } from "./pcm.js";
import { PlaybackBuffer } from "./playback-buffer.js";
import { Resampler } from "./resampler.js";

const STEP = RATE / 1000;

export class Duplex {
  buffer = new PlaybackBuffer();
  #onFrame;
  #fromDevice;
  #fromTrack;
  #toDevice;
  #caller = [];
  #track = [];
  #assistant = [];
  #forDevice = [];

  constructor(deviceRate, onFrame) {
    this.#onFrame = onFrame;
    this.#fromDevice = new Resampler(deviceRate, RATE);
    this.#fromTrack = new Resampler(deviceRate, RATE);
    this.#toDevice = new Resampler(RATE, deviceRate);
  }

  /** Fills `speaker`. `track` is the voice of a WebRTC call, which the browser plays by itself. */
  process(microphone, track, speaker) {
    this.#fromDevice.push(microphone ?? new Float32Array(speaker.length), this.#caller);
    if (track) this.#fromTrack.push(track, this.#track);

    while (this.#forDevice.length < speaker.length) {
      const samples = this.buffer.take(STEP);
      this.#assistant.push(...samples);
      this.#toDevice.push(samples, this.#forDevice);
    }
    speaker.set(this.#forDevice.splice(0, speaker.length));

    while (this.#caller.length >= FRAME && this.#assistant.length >= FRAME) {
      const assistant = Float32Array.from(this.#assistant.splice(0, FRAME));
      if (this.#track.length >= FRAME) assistant.set(this.#track.splice(0, FRAME));
      const caller = Float32Array.from(this.#caller.splice(0, FRAME));
      this.#onFrame({ caller, assistant, played: this.buffer.collectPlayed() });
    }
  }
}
