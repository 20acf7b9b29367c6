// The scrolling picture of the call: the caller above, the assistant below, decisions between.

import { TRANSCRIPTION } from "./conversation.js";
import { FRAME_MS } from "./pcm.js";

const FRAMES_PER_BAR = 3;
const BAR_PITCH = 4;
const PX_PER_FRAME = BAR_PITCH / FRAMES_PER_BAR;
const BARS_KEPT = 1000;
const RIGHT_MARGIN = 64;
const FLOOR_DB = -50;
const LABEL_HEIGHT = 16;
const LETTER_WIDTH = 6;
const LONGEST_LABEL = 28;
const RESULT = { label: "result", colour: "tool" };
const FAILED = { label: "failed", colour: "danger" };
const OVERLAP_MARKS = {
  listen: { label: "hold", colour: "muted" },
  drop: { label: "resume", colour: "assistant" },
  barge_in: { label: "yield", colour: "danger" },
};

export class Timeline {
  #canvas;
  #bars = [];
  #marks = [];
  #rowEnds = [0, 0, 0];
  #frames = 0;
  #drawQueued = false;

  constructor(canvas) {
    this.#canvas = canvas;
    new ResizeObserver(() => this.#invalidate()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#invalidate();
  }

  clear() {
    this.#bars = [];
    this.#marks = [];
    this.#rowEnds.fill(0);
    this.#frames = 0;
    this.#invalidate();
  }

  addFrame(caller, assistant) {
    if (this.#frames % FRAMES_PER_BAR === 0) {
      this.#bars.push({ frame: this.#frames, caller: 0, assistant: 0 });
      if (this.#bars.length > BARS_KEPT) this.#bars.shift();
      if (this.#marks[0]?.frame < this.#bars[0].frame) this.#marks.shift();
    }
    const bar = this.#bars.at(-1);
    bar.caller = Math.max(bar.caller, loudness(caller));
    bar.assistant = Math.max(bar.assistant, loudness(assistant));
    this.#frames++;
    this.#invalidate();
  }

  addEvent(event) {
    const mark = markFor(event);
    if (!mark) return;
    // Decisions come in bursts, so a label takes the first row with room, or else the emptiest.
    const x = this.#frames * PX_PER_FRAME;
    const free = this.#rowEnds.findIndex((end) => end <= x);
    const row = free >= 0 ? free : this.#rowEnds.indexOf(Math.min(...this.#rowEnds));
    this.#rowEnds[row] = x + 14 + mark.label.length * LETTER_WIDTH;
    this.#marks.push({ ...mark, frame: this.#frames, row });
  }

  #invalidate() {
    if (this.#drawQueued) return;
    this.#drawQueued = true;
    requestAnimationFrame(() => {
      this.#drawQueued = false;
      this.#draw();
    });
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const scale = devicePixelRatio;
    const size = [Math.round(width * scale), Math.round(height * scale)];
    if (this.#canvas.width !== size[0]) this.#canvas.width = size[0];
    if (this.#canvas.height !== size[1]) this.#canvas.height = size[1];
    const pen = this.#canvas.getContext("2d");
    pen.setTransform(scale, 0, 0, scale, 0, 0);
    pen.clearRect(0, 0, width, height);

    const style = getComputedStyle(this.#canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    const now = width - RIGHT_MARGIN;
    const xOf = (frame) => Math.round(now - (this.#frames - frame) * PX_PER_FRAME);
    const lanes = { caller: height * 0.2, assistant: height * 0.8 };

    pen.fillStyle = colour("line");
    for (const y of Object.values(lanes)) pen.fillRect(0, Math.round(y), width, 1);
    const second = 1000 / FRAME_MS;
    for (let frame = this.#frames - (this.#frames % second); xOf(frame) > 0; frame -= second) {
      pen.fillRect(xOf(frame), 0, 1, 6);
      pen.fillRect(xOf(frame), height - 6, 1, 6);
    }
    pen.fillRect(now + 2, 0, 1, height);

    for (const [who, y] of Object.entries(lanes)) {
      pen.fillStyle = colour(who);
      pen.beginPath();
      for (const bar of this.#bars) {
        const reach = 1 + bar[who] * height * 0.14;
        const x = xOf(bar.frame);
        if (bar[who] > 0 && x > 0) pen.roundRect(x, y - reach, BAR_PITCH - 1.5, 2 * reach, 1.25);
      }
      pen.fill();
    }

    pen.font = `600 11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    // Newest first, so that a later mark's line passes behind an earlier label.
    for (const { frame, row, label, colour: name } of this.#marks.toReversed()) {
      const x = xOf(frame);
      const y = height / 2 + (row - 1) * LABEL_HEIGHT;
      pen.fillStyle = colour("well");
      pen.fillRect(x, y - LABEL_HEIGHT / 2, pen.measureText(label).width + 12, LABEL_HEIGHT);
      pen.fillStyle = colour(name);
      pen.fillText(label, x + 8, y);
      pen.beginPath();
      pen.arc(x + 0.5, y, 3, 0, 2 * Math.PI);
      pen.fill();
      pen.globalAlpha = 0.35;
      pen.fillRect(x, lanes.caller, 1, lanes.assistant - lanes.caller);
      pen.globalAlpha = 1;
    }
  }
}

function markFor(event) {
  switch (event.type) {
    case "overlap.decision":
      return OVERLAP_MARKS[event.action];
    case "input_audio_buffer.committed":
      return { label: "turn ends", colour: "caller" };
    case "turn.timing":
      return { label: `speak · ${Math.round(event.total_ms)} ms`, colour: "assistant" };
    case "response.function_call_arguments.done":
    case "server_tool.called":
      return { label: `call ${event.name}`.slice(0, LONGEST_LABEL), colour: "tool" };
    case "conversation.item.created":
      return event.item.output !== undefined && RESULT;
    case "server_tool.done":
      return RESULT;
    case "response.done":
      return event.response.status === "failed" && FAILED;
    case `${TRANSCRIPTION}.failed`:
      return FAILED;
    case "page.typed":
      return { label: "typed", colour: "caller" };
    case "page.new_session":
      return { label: "new session", colour: "muted" };
    case "response.listen":
      if (event.response.metadata.reason === "speech") return { label: "listen", colour: "caller" };
      return { label: "no reply", colour: "muted" };
  }
}

/** From 0 at the floor to 1 at the level of loud speech. */
function loudness(samples) {
  const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
  const aboveFloor = Math.max(0, 10 * Math.log10(power) - FLOOR_DB);
  return Math.min(1, aboveFloor / 40) ** 1.5;
}
