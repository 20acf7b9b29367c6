// The page's side of the sound device: the microphone, and the node that captures and plays.

import { Duplex } from "./duplex.js";
import { FRAME_MS } from "./pcm.js";

const MAIN_THREAD_BLOCK = 2048;

export class AudioDevice {
  // Made at once: a browser lets sound start only in the course of a click.
  #context = new AudioContext({ latencyHint: "interactive" });
  #node;
  #tell;
  #source = null;
  #player = new Audio();
  #voice = null;
  #attempt = 0;
  #leaving = [];
  #closed = false;

  /** `onFrame` gets {caller, assistant, played}; `played` is what has now left the speaker. */
  async start(onFrame) {
    const pass = (frame) => this.#closed || onFrame({ ...frame, played: this.#delay(frame) });
    await this.#onAudioThread(pass).catch(() => this.#onMainThread(pass));
    this.#node.connect(this.#context.destination);
  }

  get microphoneTrack() {
    return this.#source?.mediaStream.getAudioTracks()[0] ?? null;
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
    this.#source.connect(this.#node);
    stream.getAudioTracks()[0].onended = () => {
      this.#closeMicrophone();
      onUnplugged();
    };
  }

  /** Calls a method of the PlaybackBuffer. */
  playback(method, ...values) {
    this.#tell([method, ...values]);
  }

  /** Plays a WebRTC call's voice, and puts it in the frames. */
  playTrack(stream) {
    this.#player.srcObject = stream;
    // It is refused only when the call has ended, or another track has come, meanwhile.
    this.#player.play().catch(() => {});
    this.#voice?.disconnect();
    this.#voice = this.#context.createMediaStreamSource(stream);
    if (this.#node.numberOfInputs > 1) this.#voice.connect(this.#node, 0, 1);
  }

  close() {
    this.#closed = true;
    this.#attempt++;
    this.#closeMicrophone();
    this.#player.srcObject = null;
    this.#context.close();
  }

  async #onAudioThread(onFrame) {
    await this.#context.audioWorklet.addModule(new URL("duplex-worklet.js", import.meta.url));
    this.#node = new AudioWorkletNode(this.#context, "duplex", {
      numberOfInputs: 2,
      channelCount: 1,
      channelCountMode: "explicit",
      outputChannelCount: [1],
    });
    this.#node.port.onmessage = ({ data }) => onFrame(data);
    this.#tell = (message) => this.#node.port.postMessage(message);
  }

  // An insecure page may have no worklet, and a page whose server is down cannot fetch one.
  #onMainThread(onFrame) {
    const duplex = new Duplex(this.#context.sampleRate, onFrame);
    this.#node = this.#context.createScriptProcessor(MAIN_THREAD_BLOCK, 1, 1);
    this.#node.onaudioprocess = ({ inputBuffer, outputBuffer }) =>
      duplex.process(inputBuffer.getChannelData(0), null, outputBuffer.getChannelData(0));
    this.#tell = ([method, ...values]) => duplex.buffer[method](...values);
  }

  // Samples that the node has handed over are not yet heard: Bluetooth adds a word's length.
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
