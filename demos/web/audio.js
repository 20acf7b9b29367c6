// The page's side of the sound device: the microphone, and the worklet that captures and plays.

import { FRAME_MS } from "./pcm.js";

export class AudioDevice {
  // Made at once: a browser lets sound start only in the course of a click.
  #context = new AudioContext({ latencyHint: "interactive" });
  #worklet;
  #source = null;
  #attempt = 0;
  #leaving = [];

  /** `onFrame` gets {caller, assistant, played}; `played` is what has now left the speaker. */
  async start(onFrame) {
    await this.#context.audioWorklet.addModule(new URL("duplex-worklet.js", import.meta.url));
    this.#worklet = new AudioWorkletNode(this.#context, "duplex", {
      channelCount: 1,
      channelCountMode: "explicit",
      outputChannelCount: [1],
    });
    this.#worklet.port.onmessage = ({ data }) => onFrame({ ...data, played: this.#delay(data) });
    this.#worklet.connect(this.#context.destination);
  }

  get capturing() {
    return this.#source !== null;
  }

  /** Rejects as getUserMedia does, and then keeps the microphone that was in use. */
  async openMicrophone(deviceId, onUnplugged) {
    const attempt = ++this.#attempt;
    const stream = await navigator.mediaDevices.getUserMedia({
      audio: {
        deviceId: deviceId ? { exact: deviceId } : undefined,
        echoCancellation: true,
        noiseSuppression: true,
        autoGainControl: true,
      },
    });
    // The call may have ended, or another microphone been picked, while the browser was asking.
    if (attempt !== this.#attempt) return release(stream);
    this.#closeMicrophone();
    this.#source = this.#context.createMediaStreamSource(stream);
    this.#source.connect(this.#worklet);
    stream.getAudioTracks()[0].onended = () => {
      this.#closeMicrophone();
      onUnplugged();
    };
  }

  /** Calls a method of the PlaybackBuffer on the audio thread. */
  playback(method, ...values) {
    this.#worklet.port.postMessage([method, ...values]);
  }

  close() {
    this.#attempt++;
    this.#closeMicrophone();
    if (this.#worklet) this.#worklet.port.onmessage = null;
    this.#context.close();
  }

  // Samples that the worklet has handed over are not yet heard: Bluetooth adds a word's length.
  #delay({ played }) {
    const frames = Math.round(((this.#context.outputLatency ?? 0) * 1000) / FRAME_MS);
    this.#leaving.push(played);
    const heard = this.#leaving.splice(0, Math.max(0, this.#leaving.length - frames));
    return heard.flatMap((counts) => [...counts]);
  }

  #closeMicrophone() {
    if (!this.#source) return;
    this.#source.disconnect();
    release(this.#source.mediaStream);
    this.#source = null;
  }
}

function release(stream) {
  for (const track of stream.getTracks()) track.stop();
}
