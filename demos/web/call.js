// One call: joins the sound device to the connection, and tells a view what happens.

import { AudioDevice } from "./audio.js";
import { Connection } from "./connection.js";
import { FRAME_MS, RATE, decode, encode } from "./pcm.js";
import { Problem, microphoneProblem } from "./problems.js";

const ACK_EVERY_FRAMES = 200 / FRAME_MS;

export class Call {
  chunkMs = 200;
  #connecting = Promise.withResolvers();
  #view;
  #audio = new AudioDevice();
  #connection;
  #ended = false;
  #muted = false;
  #captured = [];
  #frames = 0;
  #playedSamples = new Map();
  #unacknowledged = new Set();
  #openResponse = null;

  /** The view has onState, onEvent, onFrame, onPlayed, onMicrophone and onProblem. */
  constructor(apiKey, view) {
    this.#view = view;
    this.#connection = new Connection(apiKey, {
      onEvent: (event) => this.#onEvent(event),
      onState: (state) => view.onState(state),
      onLost: (problem) => this.end(problem),
    });
  }

  /** Resolves to whether the server took the call. */
  get connected() {
    return this.#connecting.promise;
  }

  async start(settings) {
    this.#view.onState("connecting");
    try {
      await this.#audio.start((frame) => this.#onFrame(frame));
    } catch {
      return this.end(new Problem("audio"));
    }
    if (!this.#ended) this.#connection.open({ ...settings, sample_rate_hz: RATE });
  }

  end(problem) {
    if (this.#ended) return;
    this.#ended = true;
    this.#connecting.resolve(false);
    this.#connection.close();
    this.#audio.close();
    this.#view.onState("idle");
    if (problem) this.#view.onProblem(problem);
  }

  /** "on", "muted", or "off" when none is open. */
  get microphone() {
    if (!this.#audio.capturing) return "off";
    return this.#muted ? "muted" : "on";
  }

  async useMicrophone(deviceId) {
    const report = (error) => {
      if (this.#ended) return;
      this.#view.onMicrophone();
      if (error) this.#view.onProblem(microphoneProblem(error));
    };
    if (this.#ended) return;
    const unplugged = () => report({ name: "NotFoundError" });
    await this.#audio.openMicrophone(deviceId, unplugged).then(() => report(), report);
  }

  toggleMute() {
    this.#muted = !this.#muted;
    this.#sendCaptured();
    this.#view.onMicrophone();
  }

  update(settings) {
    this.#connection.send({ type: "session.update", session: settings });
  }

  /** Like speech, a typed message cuts short the reply that is under way. */
  type(text) {
    if (this.#openResponse) this.#connection.send({ type: "response.cancel" });
    const item = { type: "message", role: "user", content: [{ type: "input_text", text }] };
    this.#connection.send({ type: "conversation.item.create", item });
    this.#connection.send({ type: "response.create" });
  }

  #onEvent(event) {
    switch (event.type) {
      case "session.created":
        this.#connecting.resolve(true);
        break;
      case "response.created":
        this.#openResponse = event.response.id;
        break;
      case "response.audio.delta":
        this.#audio.playback("add", event.response_id, decode(event.delta));
        break;
      case "overlap.decision":
        if (event.action !== "barge_in") this.#audio.playback("hold");
        break;
      case "input_audio_buffer.speech_started":
      case "output_audio_buffer.cleared":
        this.#audio.playback("stop");
        break;
      case "response.done":
        this.#openResponse = null;
        this.#audio.playback(event.response.status === "cancelled" ? "stop" : "finish");
        if (event.response.status === "failed") this.#view.onProblem(new Problem("replyFailed"));
        break;
      case "error":
        if (!isLostRace(event.error)) {
          this.#view.onProblem(new Problem("refused", event.error.message));
        }
    }
    this.#view.onEvent(event);
  }

  #onFrame({ caller, assistant, played }) {
    if (this.microphone === "on") this.#captured.push(caller);
    else caller.fill(0);
    if (this.#captured.length * FRAME_MS >= this.chunkMs) this.#sendCaptured();

    for (const [responseId, samples] of played) {
      this.#playedSamples.set(responseId, (this.#playedSamples.get(responseId) ?? 0) + samples);
      this.#unacknowledged.add(responseId);
      this.#view.onPlayed(responseId, this.#playedMs(responseId));
    }
    if (++this.#frames % ACK_EVERY_FRAMES === 0) this.#acknowledge();
    this.#view.onFrame(caller, assistant);
  }

  #sendCaptured() {
    if (this.#captured.length === 0) return;
    const audio = encode(this.#captured.splice(0));
    this.#connection.send({ type: "input_audio_buffer.append", audio });
  }

  #acknowledge() {
    for (const id of this.#unacknowledged) {
      const ack = { response_id: id, item_id: `item_${id}`, played_ms: this.#playedMs(id) };
      this.#connection.send({ type: "playback.ack", ...ack });
    }
    this.#unacknowledged.clear();
  }

  #playedMs(responseId) {
    return Math.floor((this.#playedSamples.get(responseId) * 1000) / RATE);
  }
}

/** A cancel or an ack that crossed the end of its reply on the wire. Nothing came of it. */
function isLostRace({ code }) {
  return code === "response_not_active" || code?.startsWith("playback_");
}
