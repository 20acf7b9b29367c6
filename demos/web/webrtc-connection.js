// A session over WebRTC: audio on a track each way, and the events on a data channel.

import { Problem, endingOf } from "./problems.js";
import { placeCall } from "./server.js";

const CONNECT_WITHIN_MS = 20000;
const GATHER_WITHIN_MS = 2000;
const HEARTBEAT_MS = 10000;

export class WebRtcConnection {
  carriesAudio = false;
  #apiKey;
  #listener;
  #peer;
  #sender;
  #channel;
  #backlog = [];
  #closed = false;
  #deadline;
  #heartbeat;

  /** The listener is that of a SocketConnection, with onVoice(stream) too. */
  constructor(apiKey, iceServers, listener) {
    this.#apiKey = apiKey;
    this.#listener = listener;
    this.#peer = new RTCPeerConnection({ iceServers });
    this.#sender = this.#peer.addTransceiver("audio").sender;
    this.#channel = this.#peer.createDataChannel("oai-events");
    this.#peer.ontrack = ({ track }) => listener.onVoice(new MediaStream([track]));
    this.#channel.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#channel.onclose = () => this.#broke();
    this.#peer.onconnectionstatechange = () => {
      if (this.#peer.connectionState === "failed") this.#broke();
    };
  }

  async open(settings) {
    this.#deadline = setTimeout(() => this.#broke(), CONNECT_WITHIN_MS);
    try {
      await this.#peer.setLocalDescription();
      await this.#addressesFound();
      const sdp = await placeCall(this.#apiKey, this.#peer.localDescription.sdp, settings);
      await this.#peer.setRemoteDescription({ type: "answer", sdp });
    } catch (error) {
      this.#lose(error instanceof Problem ? error : new Problem("webRtc"));
    }
  }

  /** With null, nothing is sent. */
  sendTrack(track) {
    if (!this.#closed) this.#sender.replaceTrack(track);
  }

  send(event) {
    if (this.#backlog) {
      this.#backlog.push(event);
    } else if (this.#channel.readyState === "open") {
      const bytes = new TextEncoder().encode(JSON.stringify(event)).length;
      if (bytes <= this.#peer.sctp.maxMessageSize) this.#channel.send(JSON.stringify(event));
      else this.#refuse(event, "It is too long to send over WebRTC.");
    }
  }

  close() {
    this.#closed = true;
    clearTimeout(this.#deadline);
    clearInterval(this.#heartbeat);
    this.#channel.onmessage = null;
    this.#peer.close();
  }

  // A server that sends first needs the addresses that STUN and TURN give, in the offer itself.
  #addressesFound() {
    if (!this.#peer.getConfiguration().iceServers.length) return;
    return new Promise((resolve) => {
      this.#peer.onicecandidate = ({ candidate }) => candidate || resolve();
      setTimeout(resolve, GATHER_WITHIN_MS);
    });
  }

  #receive(event) {
    const ending = endingOf(event);
    if (ending) return this.#lose(ending);
    if (event.type === "session.created") {
      clearTimeout(this.#deadline);
      // A muted caller sends nothing else, and would be taken for one who has gone.
      this.#heartbeat = setInterval(() => this.send({ type: "session.heartbeat" }), HEARTBEAT_MS);
      const backlog = this.#backlog;
      this.#backlog = null;
      for (const each of backlog) this.send(each);
      this.#listener.onState("live");
    }
    this.#listener.onEvent(event);
  }

  #refuse({ event_id }, message) {
    this.#listener.onEvent({ type: "error", error: { message, event_id } });
  }

  #broke() {
    this.#lose(new Problem(this.#backlog ? "webRtc" : "lost"));
  }

  #lose(problem) {
    if (this.#closed) return;
    this.close();
    this.#listener.onLost(problem);
  }
}
