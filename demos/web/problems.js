// Everything that can go wrong, each with what to do about it.

const PROBLEMS = {
  insecure: [
    "Browsers allow a microphone only on a secure page",
    "Open this page over HTTPS, or as localhost. For a remote server, forward its port with " +
      "ssh -L. You can type meanwhile.",
  ],
  microphoneRefused: [
    "The microphone is blocked",
    "Allow it from the icon in the address bar, then press Use microphone. You can type meanwhile.",
  ],
  microphoneMissing: [
    "No microphone is available",
    "Plug one in or close the app that holds it, then press Use microphone. You can type meanwhile.",
  ],
  audio: ["Sound could not start", "Reload the page, or try a current Chrome, Firefox or Safari."],
  key: ["This server needs an API key", "Enter the key it was started with, then start the call."],
  wrongKey: ["The API key was refused", "Check it against the key the server was started with."],
  unsendableKey: [
    "A browser cannot send this API key",
    "Use a key made of letters, digits, dots, dashes and underscores.",
  ],
  full: ["The server is full", "Every line is in use. Start the call again in a moment."],
  loading: ["The server is still loading its models", "Start the call again in a moment."],
  draining: ["The server is shutting down", "A call can go on once it is back."],
  unreachable: [
    "The server cannot be reached",
    "Check that it is running and that any proxy passes WebSockets, then start the call again.",
  ],
  webRtc: [
    "WebRTC could not connect",
    "The server's UDP ports may be out of reach: see --webrtc-host. Or connect by WebSocket.",
  ],
  lineDown: ["The line is down", "The page is trying to reconnect."],
  askAgain: ["The line is back", "If you asked something and have had no answer, ask again."],
  lost: ["The connection was lost", "Check your network and the server, then start a new call."],
  hungUp: ["The agent ended the call", "Start a new call when you like."],
  expired: ["The server ended the call", "It was idle or ran too long. Start a new call."],
  refused: ["The server refused a request", ""],
  replyFailed: ["The reply failed", "Ask again. If it keeps happening, see the server's log."],
  notRecognized: [
    "Your speech could not be recognized",
    "Say it again, or type it. If it keeps happening, see the server's log.",
  ],
  unreadable: [
    "That is not a recorded call",
    "Choose record.jsonl and audio.wav together, from a call's folder in --record-dir.",
  ],
  notItsFormat: [
    "That is not a call's audio",
    "Choose the audio.wav that the server wrote, which is 16-bit stereo at 24 kHz.",
  ],
  anotherCallsAudio: [
    "That audio is not of this call",
    "Its length does not match the record. Choose both files from the same folder.",
  ],
  recordingGone: ["That recording could not be fetched", "Refresh the list, and try again."],
  newerRecording: ["That call was recorded by a newer release", "Upgrade Antiphon to open it."],
};

export class Problem extends Error {
  constructor(kind, detail = "") {
    const [title, advice] = PROBLEMS[kind];
    super(title);
    this.kind = kind;
    this.advice = [detail, advice].filter(Boolean).join(" ");
  }
}

/** The problem, if this event ends its session. */
export function endingOf({ type, reason }) {
  switch (type) {
    case "session.closed":
      if (reason === "server_shutdown") return new Problem("draining");
      if (reason === "client_close") return new Problem("hungUp");
      return new Problem(["disconnected", "internal_error"].includes(reason) ? "lost" : "expired");
    case "session.expired":
      return new Problem("expired");
    case "session.replaced":
    case "session.resync_required":
      return new Problem("lost");
  }
}

export function microphoneProblem(error) {
  if (!isSecureContext) return new Problem("insecure");
  const refused = ["NotAllowedError", "SecurityError"].includes(error.name);
  return new Problem(refused ? "microphoneRefused" : "microphoneMissing");
}
