// Runs on the audio thread. It captures and plays on one clock, so each frame that it posts holds
// the same 20 ms of both sides of the call.

import { FRAME, RATE } from "./pcm.js";
import { PlaybackBuffer } from "./playback-buffer.js";
import { Resampler } from "./resampler.js";

const STEP = RATE / 1000;

class Duplex extends AudioWorkletProcessor {
  #buffer = new PlaybackBuffer();
  #fromDevice = new Resampler(sampleRate, RATE);
  #toDevice = new Resampler(RATE, sampleRate);
  #caller = [];
  #assistant = [];
  #forDevice = [];

  constructor() {
    super();
    this.port.onmessage = ({ data: [method, ...values] }) => this.#buffer[method](...values);
  }

  process([[microphone]], [[speaker]]) {
    this.#fromDevice.push(microphone ?? new Float32Array(speaker.length), this.#caller);

    while (this.#forDevice.length < speaker.length) {
      const samples = this.#buffer.take(STEP);
      this.#assistant.push(...samples);
      this.#toDevice.push(samples, this.#forDevice);
    }
    speaker.set(this.#forDevice.splice(0, speaker.length));

    if (this.#caller.length >= FRAME && this.#assistant.length >= FRAME) {
      this.port.postMessage({
        caller: Float32Array.from(this.#caller.splice(0, FRAME)),
        assistant: Float32Array.from(this.#assistant.splice(0, FRAME)),
        played: this.#buffer.collectPlayed(),
      });
    }
    return true;
  }
}

registerProcessor("duplex", Duplex);
