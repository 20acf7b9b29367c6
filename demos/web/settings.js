// The settings panel: what it offers, and what it means as a session's fields.

import { AgentChoice } from "./agent-choice.js";
import { declaration } from "./agents.js";
import { $ } from "./dom.js";
import { agents, voices, webRtc } from "./server.js";

const TYPING_PAUSE_MS = 400;
const PROGRESS = { applying: "Applying…", applied: "Applied", refused: "Not applied" };

export class Settings {
  /** The servers that a WebRTC call is to use. */
  iceServers = [];
  #choice = new AgentChoice();
  #update;
  #unsent = new Set();
  #pause;

  /** `update(fields)` resolves to whether they took effect, or to undefined if there is no call. */
  constructor(update) {
    this.#update = update;
    $("agent").onchange = () => this.#changed(["instructions", "tools"]);
    $("voice").onchange = () => this.#changed(["voice"]);
    $("language").onchange = () => this.#changed(["input_audio_transcription"]);
    $("instructions").oninput = () => this.#changed(["instructions"], TYPING_PAUSE_MS);
    $("instructions").onchange = () => this.flush();
  }

  get agent() {
    return this.#choice.agent;
  }

  /** What a new session opens with: all that is not left to the server. */
  get chosen() {
    const { input_audio_transcription: hearing, ...fields } = this.#fields();
    if (this.agent.model) fields.model = this.agent.model;
    if (hearing.language) fields.input_audio_transcription = hearing;
    return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
  }

  /** Sends at once any change that is waiting for a pause in the typing. */
  async flush() {
    clearTimeout(this.#pause);
    if (this.#unsent.size === 0) return;
    const changes = Object.entries(this.#fields()).filter(([name]) => this.#unsent.has(name));
    this.#unsent.clear();
    const applied = await this.#update(Object.fromEntries(changes));
    if (this.#unsent.size) return;
    this.showProgress(applied === undefined ? null : applied ? "applied" : "refused");
  }

  showProgress(progress) {
    $("progress").textContent = PROGRESS[progress] ?? "";
    $("progress").className = progress ?? "";
  }

  /** While `inCall()`, the agents stay as they are, so the panel shows the one that speaks. */
  async askServer(apiKey, inCall) {
    const [names, offered, { installed, ice_servers }] = await Promise.all([
      // A wrong key is reported when a call is made with it.
      voices(apiKey).catch(() => []),
      agents(apiKey),
      webRtc(apiKey),
    ]);
    if (!inCall()) this.#choice.offer(offered);
    if (names.length) offer($("voice"), names.map((name) => new Option(name, name)));
    this.iceServers = ice_servers ?? this.iceServers;
    if (installed && isSecureContext) $("transport-field").hidden = false;
  }

  async listMicrophones() {
    const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
    // Devices have no names until the user has allowed one.
    const named = devices.filter(
      ({ kind, label, deviceId }) => kind === "audioinput" && label && deviceId !== "default",
    );
    offer($("microphone"), named.map(({ label, deviceId }) => new Option(label, deviceId)));
  }

  /** Null asks for the server's default, whatever that now is. */
  #fields() {
    const { tools, locked } = this.agent;
    return {
      voice: (!locked && $("voice").value) || null,
      instructions: $("instructions").value.trim() || null,
      tools: tools.length ? tools.map(declaration) : null,
      input_audio_transcription: { language: $("language").value || null },
    };
  }

  #changed(names, afterMs = 0) {
    for (const name of names) this.#unsent.add(name);
    if (document.body.dataset.state === "live") this.showProgress("applying");
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => this.flush(), afterMs);
  }
}

/** Replaces all but the first option, which is the default. */
function offer(select, options) {
  const chosen = select.value;
  select.replaceChildren(select.options[0], ...options);
  select.value = options.some((option) => option.value === chosen) ? chosen : "";
}
