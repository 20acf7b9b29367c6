// Joins the page's controls to a call or a replay, and that to the record and the banner.

import { Call } from "./call.js";
import { $ } from "./dom.js";
import { Notice } from "./notice.js";
import { Problem } from "./problems.js";
import { CallRecord } from "./record.js";
import { Replay } from "./replay.js";
import { SavedCall } from "./saved-call.js";
import { health } from "./server.js";
import { Settings } from "./settings.js";
import { SocketConnection } from "./socket-connection.js";
import { WebRtcConnection } from "./webrtc-connection.js";

const STATES = {
  idle: "Ready",
  connecting: "Connecting…",
  reconnecting: "Reconnecting…",
  replaying: "Replaying",
};
const LIVE_STATES = { on: "Listening", muted: "Muted", off: "Text only" };
const MUTE_LABELS = { on: "Mute", muted: "Unmute", off: "Use microphone" };
const TRANSCRIPTION = "conversation.item.input_audio_transcription";
const LONGEST_MESSAGE = 65536;

const apiKey = () => $("api-key").value.trim();

let call = null;
let replay = null;
/** Whether the record on the page is that of the call, so that a new session goes on from it. */
let goesOn = false;
let sending = false;
const record = new CallRecord();
const notice = new Notice();
const settings = new Settings((fields) => call?.update(fields));

const view = {
  opening: () => ({ settings: settings.chosen, history: goesOn ? record.history() : [] }),
  tools: () => settings.agent.tools,
  onState(state) {
    document.body.dataset.state = state;
    if (state === "idle") {
      call = replay = null;
      record.hangUp();
      settings.showProgress(null);
      notice.solved("draining");
    }
    showControls();
  },
  onEvent(event) {
    if (event.type === "session.created") onSession();
    reportOn(event);
    record.addEvent(event);
  },
  onUnplayed: (event) => record.addToCaptions(event),
  onSessionLost() {
    record.hangUp();
    notice.solved("draining");
  },
  onFrame(caller, assistant) {
    if (document.body.dataset.state !== "connecting") record.addFrame(caller, assistant);
  },
  onPlayed: (responseId, playedMs) => record.played(responseId, playedMs),
  onMicrophone() {
    if (call.microphone !== "off") notice.solved("microphoneRefused", "microphoneMissing");
    showControls();
    settings.listMicrophones();
  },
  onProblem(problem) {
    notice.show(problem);
    if (["key", "wrongKey", "unsendableKey"].includes(problem.kind)) {
      $("key-field").hidden = false;
      $("api-key").focus();
    }
  },
};

function connect(listener) {
  return $("transport").value === "webrtc"
    ? new WebRtcConnection(apiKey(), settings.iceServers, listener)
    : new SocketConnection(apiKey(), listener);
}

/** Returns the call once it can take input, or null if it could not start. */
async function startCall({ goOn }) {
  replay?.end();
  notice.show(null);
  goesOn = goOn && record.history().length > 0;
  const starting = (call = new Call(connect, view));
  starting.chunkMs = Number($("chunk-ms").value);
  await starting.start();
  return call === starting ? call : null;
}

// Only once the server has taken the call: a refused one leaves the last one on the page.
function onSession() {
  if (goesOn) record.addEvent({ type: "page.new_session" });
  else record.begin({ fromFile: false });
  goesOn = true;
  settings.askServer(apiKey());
}

/** Puts up the banner for what has failed, and takes it down when that next works. */
function reportOn(event) {
  const status = event.type === "response.done" && event.response.status;
  if (status === "failed") notice.show(new Problem("replyFailed"));
  if (status === "completed") notice.solved("replyFailed", "refused");
  if (event.type === `${TRANSCRIPTION}.failed`) notice.show(new Problem("notRecognized"));
  if (event.type === `${TRANSCRIPTION}.completed`) notice.solved("notRecognized");
  if (event.type === "session.updated") notice.solved("refused");
  if (event.type === "session.draining") notice.show(new Problem("draining"));
}

function showControls() {
  const microphone = call?.microphone ?? "on";
  $("status").textContent = STATES[document.body.dataset.state] ?? LIVE_STATES[microphone];
  $("call").textContent = call ? "End call" : replay ? "Stop replay" : "Start call";
  $("mute").textContent = MUTE_LABELS[microphone];
  $("mute").disabled = !call;
  $("mute").classList.toggle("muted", microphone === "muted");
  $("transport").disabled = $("open").disabled = Boolean(call);
  $("chunk-ms").disabled = $("transport").value === "webrtc";
}

/** Resolves to why the message was not sent, or to nothing if it was. */
async function send(text) {
  if (text.length > LONGEST_MESSAGE) return `it is over ${LONGEST_MESSAGE} characters long`;
  if (!call) await startCall({ goOn: true });
  if (!(await call?.connected)) return "the call could not start";
  settings.flush();
  if (await call?.type(text)) return null;
  return document.body.dataset.state === "live" ? "the server refused it" : "the line is down";
}

function showUnsent(reason) {
  $("unsent").textContent = reason ? `Not sent: ${reason}.` : "";
  $("message").ariaInvalid = String(Boolean(reason));
  if (reason) $("unsent").scrollIntoView({ block: "nearest" });
}

// The second click of a double click would undo the first.
$("call").onclick = (click) => {
  if (click.detail > 1) click.preventDefault();
};

$("controls").onsubmit = async (submit) => {
  submit.preventDefault();
  $("call").focus(); // The key's field, which may have had the focus, is about to be hidden.
  if (call || replay) (call ?? replay).end();
  else (await startCall({ goOn: false }))?.useMicrophone($("microphone").value);
};

// The text leaves its box only when the server has it.
$("composer").onsubmit = async (submit) => {
  submit.preventDefault();
  const text = $("message").value.trim();
  if (!text || sending) return;
  sending = true;
  const reason = await send(text).finally(() => (sending = false));
  showUnsent(reason);
  const inBox = $("message").value.trimStart();
  if (!reason && inBox.startsWith(text)) $("message").value = inBox.slice(text.length).trimStart();
};

$("file").onchange = async () => {
  const files = [...$("file").files];
  $("file").value = "";
  if (!files.length) return;
  const saved = await SavedCall.read(files).catch((problem) => notice.show(problem));
  if (!saved || call) return;
  replay?.end();
  notice.show(null);
  record.begin({ fromFile: true });
  replay = new Replay(saved, view);
  replay.start();
};

$("mute").onclick = () => {
  if (call.microphone === "off") call.useMicrophone($("microphone").value);
  else call.toggleMute();
};
$("open").onclick = () => $("file").click();
$("message").oninput = () => showUnsent(null);
$("microphone").onchange = () => call?.useMicrophone($("microphone").value);
$("transport").onchange = showControls;
$("chunk-ms").onchange = () => call && (call.chunkMs = Number($("chunk-ms").value));
$("api-key").onchange = () => settings.askServer(apiKey());
addEventListener("pagehide", () => call?.end());

if (isSecureContext) {
  navigator.mediaDevices.ondevicechange = () => settings.listMicrophones();
  settings.listMicrophones();
} else {
  notice.show(new Problem("insecure"));
}
if ((await health()).auth_required) $("key-field").hidden = false;
else settings.askServer("");
