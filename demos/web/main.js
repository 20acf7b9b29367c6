// Joins the page's controls to a call or a replay, and that to the record and the banner.

import { Call } from "./call.js";
import { TRANSCRIPTION } from "./conversation.js";
import { $ } from "./dom.js";
import { Notice } from "./notice.js";
import { PastCalls } from "./past-calls.js";
import { Problem } from "./problems.js";
import { CallRecord } from "./record.js";
import { Replay } from "./replay.js";
import { SavedCall } from "./saved-call.js";
import { health, recordedFiles } from "./server.js";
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
const LONGEST_MESSAGE = 65536;
// The server needs a moment to finish the files of a call that has just ended.
const RECORDING_SETTLES_MS = 500;

const apiKey = () => $("api-key").value.trim();

let call = null;
let replay = null;
/** Whether the record on the page is that of the call, so that a new session goes on from it. */
let goesOn = false;
let sending = false;
/** Counts calls and replays, so that a recording which arrives late does not replace a later one. */
let starts = 0;
const record = new CallRecord();
const notice = new Notice();
const settings = new Settings((fields) => call?.update(fields));
const pastCalls = new PastCalls(apiKey, (id) =>
  startReplay(recordedFiles(apiKey(), id).then((files) => SavedCall.read(...files))),
);

const view = {
  // The key may be new, or the server may have been loading when the page came.
  ready: () => askServer(),
  opening: () => ({ settings: settings.chosen, history: goesOn ? record.history() : [] }),
  tools: () => settings.agent.tools,
  onState(state) {
    document.body.dataset.state = state;
    notice.stand(state === "reconnecting" ? new Problem("lineDown") : null);
    if (state === "live") showUnsent(null);
    if (state === "idle") {
      if (call) setTimeout(() => pastCalls.refresh(), RECORDING_SETTLES_MS);
      call = replay = null;
      record.hangUp();
      settings.showProgress(null);
      notice.solved("draining", "askAgain");
    }
    showControls();
  },
  onEvent(event) {
    if (event.type === "session.created") onSession();
    if (call) reportOn(event);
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
      $("controls").scrollIntoView({ block: "nearest" });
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
  starts++;
  replay?.end();
  notice.show(null);
  goesOn = goOn && record.history().length > 0;
  const starting = (call = new Call(connect, view));
  starting.chunkMs = Number($("chunk-ms").value);
  await starting.start();
  return call === starting ? call : null;
}

/** `reading` resolves to a SavedCall, or rejects with a Problem. */
async function startReplay(reading) {
  const start = ++starts;
  const saved = await reading.catch((problem) => notice.show(problem));
  if (!saved || call || start !== starts) return;
  replay?.end();
  notice.show(null);
  record.begin(saved);
  replay = new Replay(saved, view);
  replay.start();
  $("call").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function askServer() {
  const inCall = () => ["live", "reconnecting"].includes(document.body.dataset.state);
  return settings.askServer(apiKey(), inCall).then(showControls);
}

// Only once the server has taken the call: a refused one leaves the last one on the page.
function onSession() {
  if (goesOn) {
    record.addEvent({ type: "page.new_session" });
    askServer(); // It may have restarted with other voices.
  } else {
    record.begin();
  }
  goesOn = true;
}

/** Puts up the banner for what has failed, and takes it down when that next works. */
function reportOn(event) {
  const status = event.type === "response.done" && event.response.status;
  if (status === "failed") notice.show(new Problem("replyFailed"));
  if (status === "completed") notice.solved("replyFailed", "refused");
  if (event.type === `${TRANSCRIPTION}.failed`) notice.show(new Problem("notRecognized"));
  if (event.type === `${TRANSCRIPTION}.completed`) notice.solved("notRecognized");
  if (["page.typed", "input_audio_buffer.committed"].includes(event.type)) notice.solved("askAgain");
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
  $("transport").disabled = $("open").disabled = $("past-calls").disabled = Boolean(call);
  // A session keeps the server's agent that it opened with.
  $("agent").disabled = Boolean(call && settings.agent.model);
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
  // The focus may have gone to the key's field, which then has to stay in view.
  if (reason && document.activeElement !== $("api-key")) {
    $("unsent").scrollIntoView({ block: "nearest" });
  }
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

$("file").onchange = () => {
  const files = [...$("file").files];
  $("file").value = "";
  if (files.length) startReplay(SavedCall.fromFiles(files));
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
$("api-key").onchange = () => {
  askServer();
  pastCalls.refresh();
};
addEventListener("pagehide", () => call?.end());

if (isSecureContext) {
  navigator.mediaDevices.ondevicechange = () => settings.listMicrophones();
  settings.listMicrophones();
} else {
  notice.show(new Problem("insecure"));
}
if ((await health()).auth_required) {
  $("key-field").hidden = false;
} else {
  askServer();
  pastCalls.refresh();
}
