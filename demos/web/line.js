// A conversation's link to the server. If its session is lost, it goes on in a new one.

const RENEW_FOR_MS = 30000;
const RETRY_MS = 1000;
const OUTLIVED = ["lost", "draining"];
const PASSING = [...OUTLIVED, "unreachable", "loading", "full"];

export class Line {
  /** The current SocketConnection or WebRtcConnection. */
  connection;
  #connect;
  #listener;
  #live = false;
  #began = false;
  #giveUpAt = null;
  #retry;
  #replayed = new Set();
  #requests = new Map();
  #requestCount = 0;

  /**
   * `connect(listener)` makes a connection. This listener is a connection's, and also has
   * opening(), which gives a new session's {settings, history}, and onSessionLost().
   */
  constructor(connect, listener) {
    this.#connect = connect;
    this.#listener = listener;
  }

  get live() {
    return this.#live;
  }

  open() {
    const { settings, history } = this.#listener.opening();
    this.connection = this.#connect({
      ...this.#listener,
      onEvent: (event) => this.#onEvent(event),
      onState: (state) => this.#onState(state),
      onLost: (problem) => this.#onLost(problem),
    });
    this.#replayed = new Set(history.map(({ id }) => id));
    for (const item of history) this.send({ type: "conversation.item.create", item });
    this.connection.open(settings);
  }

  send(event) {
    this.connection?.send(event);
  }

  /** Resolves to true once an event `confirms` it, false if refused, or undefined if lost. */
  request(event, confirms) {
    if (!this.connection) return Promise.resolve(undefined);
    const { promise, resolve } = Promise.withResolvers();
    const event_id = `request_${++this.#requestCount}`;
    this.#requests.set(event_id, { confirms, resolve });
    this.send({ ...event, event_id });
    return promise;
  }

  close() {
    clearTimeout(this.#retry);
    this.connection?.close();
    this.#abandonRequests();
  }

  #onEvent(event) {
    if (this.#replayed.has(event.item?.id)) return;
    for (const [id, { confirms, resolve }] of this.#requests) {
      if (!confirms(event) && event.error?.event_id !== id) continue;
      resolve(event.type !== "error");
      this.#requests.delete(id);
      break;
    }
    this.#listener.onEvent(event);
  }

  #onState(state) {
    this.#live = state === "live";
    if (this.#live) [this.#began, this.#giveUpAt] = [true, null];
    else this.#abandonRequests();
    this.#listener.onState(state);
  }

  #onLost(problem) {
    if (this.#began && !this.#giveUpAt && OUTLIVED.includes(problem.kind)) {
      this.#giveUpAt = Date.now() + RENEW_FOR_MS;
      this.#onState("reconnecting");
      this.#listener.onSessionLost();
      return this.open();
    }
    // A server that is loading its models is surely on its way back.
    const worthWaiting = Date.now() < this.#giveUpAt || problem.kind === "loading";
    if (this.#giveUpAt && worthWaiting && PASSING.includes(problem.kind)) {
      this.#abandonRequests();
      this.#retry = setTimeout(() => this.open(), RETRY_MS);
    } else {
      this.#listener.onLost(problem);
    }
  }

  #abandonRequests() {
    for (const { resolve } of this.#requests.values()) resolve(undefined);
    this.#requests.clear();
  }
}
