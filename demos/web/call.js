// One call: joins the sound device to the line, and tells a view what happens.

import { runTool } from "./agents.js";
import { Announcer } from "./announcer.js";
import { AudioDevice } from "./audio.js";
import { Floor } from "./floor.js";
import { Line } from "./line.js";
import { FRAME_MS, RATE, decode, encode } from "./pcm.js";
import { Problem, microphoneProblem } from "./problems.js";
import { TypedTurnTimer } from "./typed-turn-timer.js";

const ACK_EVERY_FRAMES = 200 / FRAME_MS;

export class Call {
  chunkMs = 200;
  #connecting = Promise.withResolvers();
  #view;
  #audio = new AudioDevice();
  #line;
  #timer = new TypedTurnTimer();
  #ended = false;
  #muted = false;
  #captured = [];
  #frames = 0;
  #playedSamples = new Map();
  #unacknowledged = new Set();
  #floor = new Floor();
  #announcer = new Announcer(
    () => this.#line.live && this.#floor.silent,
    (response) => this.#line.send({ type: "response.create", response }),
  );
  /** While the line is down: since when, and whether the session has been lost. */
  #outage = null;

  /**
   * `connect` is a Line's. The view gives ready(), opening() and tools(), and has onState,
   * onEvent, onSessionLost, onFrame, onPlayed, onMicrophone and onProblem.
   */
  constructor(connect, view) {
    this.#view = view;
    this.#line = new Line(connect, {
      opening: view.opening,
      onEvent: (event) => this.#onEvent(event),
      onVoice: (stream) => this.#audio.playTrack(stream),
      onState: (state) => this.#onState(state),
      onSessionLost: () => this.#forgetSession(),
      onLost: (problem) => this.end(problem),
    });
  }

  /** Resolves to whether the server took the call. */
  get connected() {
    return this.#connecting.promise;
  }

  async start() {
    this.#view.onState("connecting");
    try {
      await this.#audio.start((frame) => this.#onFrame(frame));
    } catch {
      return this.end(new Problem("audio"));
    }
    await this.#view.ready();
    if (!this.#ended) this.#line.open();
  }

  end(problem) {
    if (this.#ended) return;
    this.#ended = true;
    this.#connecting.resolve(false);
    this.#line.close();
    this.#announcer.close();
    this.#audio.close();
    this.#view.onState("idle");
    if (problem) this.#view.onProblem(problem);
  }

  /** "on", "muted", or "off" when none is open. */
  get microphone() {
    if (!this.#audio.microphoneTrack) return "off";
    return this.#muted ? "muted" : "on";
  }

  async useMicrophone(deviceId) {
    const report = (error) => {
      if (this.#ended) return;
      this.#microphoneChanged();
      if (error) this.#view.onProblem(microphoneProblem(error));
    };
    if (this.#ended) return;
    const unplugged = () => report({ name: "NotFoundError" });
    await this.#audio.openMicrophone(deviceId, unplugged).then(() => report(), report);
  }

  toggleMute() {
    this.#muted = !this.#muted;
    this.#sendCaptured();
    this.#microphoneChanged();
  }

  /** Resolves as a Line's request does. */
  update(session) {
    const updated = ({ type }) => type === "session.updated";
    return this.#line.request({ type: "session.update", session }, updated);
  }

  /** Resolves to whether the server took it. Like speech, it cuts short the reply under way. */
  async type(text) {
    if (!this.#line.live) return false;
    const id = `typed_${Date.now()}`;
    const item = { id, type: "message", role: "user", content: [{ type: "input_text", text }] };
    const sentAt = performance.now();
    const added = (event) => event.item?.id === id;
    const taken = await this.#line.request({ type: "conversation.item.create", item }, added);
    if (!taken) return false;
    this.#timer.start(sentAt);
    this.#floor.asked();
    this.#view.onEvent({ type: "page.typed" });
    if (this.#floor.openResponse) this.#line.send({ type: "response.cancel" });
    this.#line.send({ type: "response.create" });
    return true;
  }

  /** Has the assistant say exactly this, at the next silence. */
  announce(text) {
    this.#announcer.add(text);
  }

  // The page does not ask again for the caller: the lost session may already have acted on a yes.
  #onState(state) {
    this.#view.onState(state);
    if (state !== "live") {
      this.#outage ??= { since: Date.now(), lostSession: false };
    } else if (this.#outage) {
      const { since, lostSession } = this.#outage;
      this.#outage = null;
      if (lostSession || this.#floor.unansweredSince(since)) {
        this.#view.onProblem(new Problem("askAgain"));
      }
    }
  }

  #onEvent(event) {
    this.#floor.addEvent(event);
    this.#announcer.addEvent(event);
    switch (event.type) {
      case "session.created":
        this.#connecting.resolve(true);
        this.#sendTrack();
        break;
      case "response.audio.delta":
        this.#audio.playback("add", event.response_id, decode(event.delta));
        break;
      case "response.function_call_arguments.done":
        this.#answerToolCall(event);
        break;
      case "overlap.decision":
        if (event.action !== "barge_in") this.#audio.playback("hold");
        break;
      case "input_audio_buffer.speech_started":
      case "output_audio_buffer.cleared":
        this.#audio.playback("stop");
        break;
      case "response.done":
        this.#audio.playback(event.response.status === "cancelled" ? "stop" : "finish");
        break;
      case "error":
        if (!isLostRace(event.error)) {
          this.#view.onProblem(new Problem("refused", event.error.message));
        }
    }
    for (const each of this.#timer.pass(event, performance.now())) this.#view.onEvent(each);
    // Over WebRTC the server paces the audio, and each word comes as it is about to be heard.
    if (event.words?.length && !this.#line.connection.carriesAudio) {
      this.#view.onPlayed(event.response_id, event.words.at(-1).end_ms);
    }
  }

  #answerToolCall(event) {
    const output = runTool(this.#view.tools(), event, this);
    const item = { type: "function_call_output", call_id: event.call_id, output };
    this.#line.send({ type: "conversation.item.create", item, response_create: true });
  }

  #forgetSession() {
    this.#audio.playback("stop");
    this.#floor = new Floor();
    this.#outage.lostSession = true;
    this.#unacknowledged.clear();
    this.#view.onSessionLost();
  }

  #microphoneChanged() {
    this.#sendTrack();
    this.#view.onMicrophone();
  }

  #sendTrack() {
    this.#line.connection?.sendTrack?.(this.#muted ? null : this.#audio.microphoneTrack);
  }

  #onFrame({ caller, assistant, played }) {
    if (this.microphone !== "on") caller.fill(0);
    else if (this.#line.connection?.carriesAudio) this.#captured.push(caller);
    this.#floor.hear(caller);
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
    this.#line.send({ type: "input_audio_buffer.append", audio });
  }

  #acknowledge() {
    for (const id of this.#unacknowledged) {
      const ack = { response_id: id, item_id: `item_${id}`, played_ms: this.#playedMs(id) };
      this.#line.send({ type: "playback.ack", ...ack });
    }
    this.#unacknowledged.clear();
  }

  #playedMs(responseId) {
    return Math.floor((this.#playedSamples.get(responseId) * 1000) / RATE);
  }
}

/** A request that crossed the start or the end of a reply on the wire. Nothing came of it. */
function isLostRace({ code }) {
  const crossed = ["response_not_active", "response_already_active"];
  return crossed.includes(code) || code?.startsWith("playback_");
}
