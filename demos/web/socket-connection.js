// A session's events, in order and once each, over as many sockets as it takes.

import { RATE } from "./pcm.js";
import { Problem, endingOf } from "./problems.js";
import { whyRefused } from "./server.js";

const TICK_MS = 2000;
const QUIET_TICKS_UNTIL_DEAD = 6;
const RESUME_FOR_MS = 30000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;
const BACKLOG_EVENTS = 1000;

export class SocketConnection {
  carriesAudio = true;
  #apiKey;
  #listener;
  #socket = null;
  #attached = false;
  #closed = false;
  #session = null;
  #lastSeq = 0;
  #backlog = [];
  #outage = null;
  #quietTicks = 0;
  #ticker;
  #retry;

  /** The listener has onEvent(event), onState("live" | "reconnecting") and onLost(problem). */
  constructor(apiKey, listener) {
    this.#apiKey = apiKey;
    this.#listener = listener;
  }

  open(settings) {
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
    this.#dial({ type: "session.update", session: { ...settings, sample_rate_hz: RATE } });
  }

  /** What is sent while there is no socket is kept for the next one. */
  send(event) {
    if (this.#attached && this.#socket.readyState === WebSocket.OPEN) {
      this.#socket.send(JSON.stringify(event));
    } else if (this.#backlog.push(event) > BACKLOG_EVENTS) {
      const oldestAudio = this.#backlog.findIndex(({ audio }) => audio);
      this.#backlog.splice(Math.max(0, oldestAudio), 1);
    }
  }

  close() {
    // Said aloud, or the server would keep the line open for a resume.
    if (this.#attached) this.send({ type: "session.close" });
    this.#closed = true;
    clearInterval(this.#ticker);
    clearTimeout(this.#retry);
    this.#dropSocket();
  }

  #dial(greeting) {
    const url = new URL("v1/duplex", document.baseURI);
    url.protocol = url.protocol.replace("http", "ws");
    // A browser cannot set headers on a WebSocket, and a key in the URL would end up in logs.
    const protocols = this.#apiKey ? ["realtime", `openai-insecure-api-key.${this.#apiKey}`] : [];
    try {
      this.#socket = new WebSocket(url, protocols);
    } catch {
      return this.#lose(new Problem("unsendableKey"));
    }
    this.#quietTicks = 0;
    this.#socket.onopen = () => this.#socket.send(JSON.stringify(greeting));
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = () => this.#recover();
  }

  #receive(event) {
    this.#quietTicks = 0;
    if (this.#attached && event.server_event_seq) {
      if (event.server_event_seq <= this.#lastSeq) return;
      this.#lastSeq = event.server_event_seq;
    }
    const ending = endingOf(event);
    if (ending) return this.#lose(ending);
    switch (event.type) {
      case "session.created":
      case "session.resumed":
        this.#attach(event);
        break;
      case "error":
        if (this.#attached) break;
        if (this.#session) return this.#lose(new Problem("lost"));
        if (event.error.code === "resource_exhausted") return this.#lose(new Problem("full"));
        if (event.error.code === "server_shutdown") return this.#lose(new Problem("draining"));
        return this.#lose(new Problem("refused", event.error.message));
    }
    this.#listener.onEvent(event);
  }

  #attach({ session_id, resume_token }) {
    this.#session = { session_id, resume_token };
    this.#attached = true;
    this.#outage = null;
    for (const event of this.#backlog.splice(0)) this.send(event);
    this.#listener.onState("live");
  }

  // A dead network closes nothing for minutes; only the lack of an answer gives it away.
  #tick() {
    if (!this.#socket) return;
    if (++this.#quietTicks > QUIET_TICKS_UNTIL_DEAD) return this.#recover();
    if (!this.#attached) return;
    if (this.#quietTicks > 1) this.send({ type: "session.heartbeat" });
    if (this.#lastSeq) this.send({ type: "session.event_ack", server_event_seq: this.#lastSeq });
  }

  async #recover() {
    this.#dropSocket();
    if (!this.#session) return this.#lose(await whyRefused(this.#apiKey));
    const outage = (this.#outage ??= { since: Date.now(), pause: FIRST_RETRY_MS });
    if (Date.now() - outage.since > RESUME_FOR_MS) return this.#lose(new Problem("lost"));
    this.#listener.onState("reconnecting");
    const position = { ...this.#session, last_received_server_event_seq: this.#lastSeq };
    const resume = () => this.#dial({ type: "session.resume", ...position });
    this.#retry = setTimeout(resume, outage.pause);
    outage.pause = Math.min(outage.pause * 2, LONGEST_RETRY_MS);
  }

  #dropSocket() {
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
    this.#attached = false;
  }

  #lose(problem) {
    if (this.#closed) return;
    this.close();
    this.#listener.onLost(problem);
  }
}
