// Runs a Duplex on the audio thread.

import { Duplex } from "./duplex.js";

class DuplexProcessor extends AudioWorkletProcessor {
  #duplex = new Duplex(sampleRate, (frame) => this.port.postMessage(frame));

  constructor() {
    super();
    this.port.onmessage = ({ data: [method, ...values] }) => this.#duplex.buffer[method](...values);
  }

  process([[microphone], [track]], [[speaker]]) {
    this.#duplex.process(microphone, track, speaker);
    return true;
  }
}

registerProcessor("duplex", DuplexProcessor);
