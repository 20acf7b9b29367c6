// Everything that can go wrong, each with what to do about it.

const PROBLEMS = {
  insecure: [
    "Browsers allow a microphone only on a secure page",
    "Open this page over HTTPS, or as localhost. For a remote server, forward its port with ssh -L.",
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
  draining: ["The server is shutting down", "Start a new call once it is back."],
  unreachable: [
    "The server cannot be reached",
    "Check that it is running and that any proxy passes WebSockets, then start the call again.",
  ],
  lost: [
    "The connection was lost",
    "Check your network and the server, then start a new call. You can still save this one.",
  ],
  expired: ["The server ended the call", "It was idle or ran too long. Start a new call."],
  refused: ["The server refused a request", ""],
  replyFailed: ["The reply failed", "Ask again. If it keeps happening, see the server's log."],
};

export class Problem extends Error {
  constructor(kind, detail = "") {
    const [title, advice] = PROBLEMS[kind];
    super(title);
    this.kind = kind;
    this.advice = [detail, advice].filter(Boolean).join(" ");
  }
}

export function microphoneProblem(error) {
  const refused = ["NotAllowedError", "SecurityError"].includes(error.name);
  return new Problem(refused ? "microphoneRefused" : "microphoneMissing");
}
