// Joins the page's controls to a call, and the call to the captions, timeline and recording.

import { Call } from "./call.js";
import { Captions } from "./captions.js";
import { Conversation } from "./conversation.js";
import { Problem } from "./problems.js";
import { Recording, download } from "./recording.js";
import { health, voices } from "./server.js";
import { Timeline } from "./timeline.js";

const STATES = { idle: "Ready", connecting: "Connecting…", reconnecting: "Reconnecting…" };
const LIVE_STATES = { on: "Listening", muted: "Muted", off: "Text only" };
const MUTE_LABELS = { on: "Mute", muted: "Unmute", off: "Use microphone" };

const $ = (id) => document.getElementById(id);
const apiKey = () => $("api-key").value.trim();

const captions = new Captions();
const timeline = new Timeline($("timeline"));
let call = null;
let conversation = null;
let recording = null;
const defaults = {};

const view = {
  onState(state) {
    document.body.dataset.state = state;
    if (state === "idle") {
      call = null;
      for (const turn of conversation?.hangUp() ?? []) captions.show(turn);
    }
    showControls();
  },
  onEvent(event) {
    if (event.type === "session.created") beginRecord(event.session);
    if (event.type === "session.draining") showProblem(new Problem("draining"));
    if (event.type === "turn.timing") {
      $("reply-time").textContent = `${Math.round(event.total_ms)} ms`;
    }
    captions.show(conversation.apply(event));
    timeline.addEvent(event);
  },
  onFrame(caller, assistant) {
    if (document.body.dataset.state === "connecting") return;
    timeline.addFrame(caller, assistant);
    recording.addFrame(caller, assistant);
  },
  onPlayed: (responseId, playedMs) => captions.show(conversation.played(responseId, playedMs)),
  onMicrophone() {
    showControls();
    listMicrophones();
  },
  onProblem: showProblem,
};

/** Returns the call once it can take input, or null if it could not start. */
async function startCall() {
  showProblem(isSecureContext ? null : new Problem("insecure"));
  if (!isSecureContext) return null;
  const starting = (call = new Call(apiKey(), view));
  starting.chunkMs = Number($("chunk-ms").value);
  await starting.start(chosenSettings());
  return call === starting ? call : null;
}

// Only once the server has taken the call: a refused one leaves the last one there to be saved.
function beginRecord(session) {
  conversation = new Conversation();
  recording = new Recording();
  captions.clear();
  timeline.clear();
  $("reply-time").textContent = "–";
  $("save-audio").disabled = $("save-transcript").disabled = false;
  // The server's own choices, for going back to when a setting is cleared during a call.
  if (!$("voice").value) defaults.voice = session.voice;
  if (!$("instructions").value.trim()) defaults.instructions = session.instructions;
  listVoices();
}

function chosenSettings() {
  return {
    voice: $("voice").value || defaults.voice,
    instructions: $("instructions").value.trim() || defaults.instructions,
  };
}

function showControls() {
  const microphone = call?.microphone ?? "on";
  $("status").textContent = STATES[document.body.dataset.state] ?? LIVE_STATES[microphone];
  $("call").textContent = call ? "End call" : "Start call";
  $("mute").textContent = MUTE_LABELS[microphone];
  $("mute").disabled = !call;
  $("mute").classList.toggle("muted", microphone === "muted");
}

function showProblem(problem) {
  $("notice").hidden = !problem;
  $("notice-title").textContent = problem?.message ?? "";
  $("notice-advice").textContent = problem?.advice ?? "";
  if (["key", "wrongKey", "unsendableKey"].includes(problem?.kind)) {
    $("key-field").hidden = false;
    $("api-key").focus();
  }
}

/** Replaces all but the first option, which is the default. */
function offer(select, options) {
  const chosen = select.value;
  select.replaceChildren(select.options[0], ...options);
  select.value = options.some((option) => option.value === chosen) ? chosen : "";
}

async function listVoices() {
  // A wrong key is reported when a call is made with it.
  const names = await voices(apiKey()).catch(() => []);
  if (names.length) offer($("voice"), names.map((name) => new Option(name, name)));
}

async function listMicrophones() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  // Devices have no names until the user has allowed one.
  const named = devices.filter(
    ({ kind, label, deviceId }) => kind === "audioinput" && label && deviceId !== "default",
  );
  offer($("microphone"), named.map(({ label, deviceId }) => new Option(label, deviceId)));
}

$("controls").onsubmit = async (submit) => {
  submit.preventDefault();
  $("call").focus(); // The key's field, which may have had the focus, is about to be hidden.
  if (call) call.end();
  else (await startCall())?.useMicrophone($("microphone").value);
};

$("composer").onsubmit = async (submit) => {
  submit.preventDefault();
  const text = $("message").value.trim();
  if (!text) return;
  // The text stays in its box if there turns out to be no call to send it on.
  if (!call) await startCall();
  if (!(await call?.connected) || $("message").value.trim() !== text) return;
  call.type(text);
  $("message").value = "";
};

$("mute").onclick = () => {
  if (call.microphone !== "off") return call.toggleMute();
  showProblem(null);
  call.useMicrophone($("microphone").value);
};

$("voice").onchange = () => call?.update({ voice: chosenSettings().voice ?? "default" });
$("instructions").onchange = () =>
  call?.update({ instructions: chosenSettings().instructions ?? "" });
$("microphone").onchange = () => call?.useMicrophone($("microphone").value);
$("chunk-ms").onchange = () => call && (call.chunkMs = Number($("chunk-ms").value));
$("api-key").onchange = listVoices;
$("save-audio").onclick = () => download(recording.toWav(), "antiphon-call.wav");
$("save-transcript").onclick = () =>
  download(new Blob([conversation.transcript()], { type: "text/plain" }), "antiphon-call.txt");
addEventListener("pagehide", () => call?.end());

if (isSecureContext) {
  navigator.mediaDevices.ondevicechange = listMicrophones;
  listMicrophones();
} else {
  showProblem(new Problem("insecure"));
}
if ((await health()).auth_required) $("key-field").hidden = false;
else listVoices();
