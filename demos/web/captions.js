// Shows turns. What callers and models say only ever goes into the page as textContent.

import { NAMES, sentence, split } from "./conversation.js";
import { $, make } from "./dom.js";

const STAGES = {
  endpoint: "end of turn",
  asr: "ASR",
  tool: "tool",
  llm: "LLM",
  tts: "TTS",
};
const FOLLOW_WITHIN_PX = 48;

export class Captions {
  #list = $("captions");
  #scroller = $("scroller");
  #announcer = $("announcer");
  #template = $("turn").content.firstElementChild;
  #rows = new Map();
  #following = true;

  constructor() {
    // A reader who has scrolled back is left there.
    this.#scroller.onscroll = () => {
      const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
      this.#following = scrollHeight - scrollTop - clientHeight < FOLLOW_WITHIN_PX;
    };
    const resized = new ResizeObserver(() => this.#follow());
    for (const each of [this.#list, this.#scroller]) resized.observe(each);
  }

  clear() {
    this.#rows.clear();
    this.#following = true;
    this.#list.replaceChildren();
    this.#announcer.replaceChildren();
  }

  show(turn) {
    if (!turn) return;
    const row = this.#rows.get(turn.id) ?? this.#addRow(turn);
    const [heard, rest] = split(turn);
    // Playback reports fifty times a second, and most reports change nothing.
    const look = JSON.stringify([heard, rest, turn.done, turn.interrupted, turn.failed, turn.timing]);
    if (look === row.look) return;
    row.look = look;

    const { element } = row;
    element.hidden = Boolean(turn.done) && !heard && !rest && !turn.failed;
    element.classList.toggle("waiting", !heard && !rest);
    element.classList.toggle("interrupted", Boolean(turn.interrupted));
    element.classList.toggle("failed", Boolean(turn.failed));
    element.querySelector(".heard").textContent = heard;
    const struck = turn.interrupted ? rest.trimStart() : "";
    element.querySelector(".coming").textContent = rest.slice(0, rest.length - struck.length);
    element.querySelector("s").textContent = struck;
    if (turn.timing && !element.querySelector(".timing")) element.append(timing(turn.timing));
    this.#follow();

    // Whole turns, once: a screen reader given single words would restart on each.
    if (turn.done && heard && !row.announced) {
      row.announced = true;
      this.#announcer.append(make("p", "", sentence(turn)));
    }
  }

  #follow() {
    if (this.#following) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  #addRow({ id, who }) {
    const element = this.#template.cloneNode(true);
    element.hidden = true;
    element.classList.add(who);
    element.querySelector(".who").textContent = NAMES[who];
    this.#list.append(element);
    this.#rows.set(id, { element });
    return this.#rows.get(id);
  }
}

function timing({ totalMs, stages }) {
  const bar = make("span", "bar");
  const line = make("p", "timing");
  line.append(make("b", "", `${Math.round(totalMs)} ms`));
  if (Object.keys(stages).length) line.append(bar);
  for (const [stage, name] of Object.entries(STAGES)) {
    const ms = Math.round(stages[`${stage}_ms`]);
    if (!(ms > 0)) continue;
    const share = make("span");
    const label = make("span", "stage-time", `${name} ${ms}`);
    share.style.flexGrow = ms;
    for (const part of [share, label]) part.style.setProperty("--stage", `var(--${stage})`);
    bar.append(share);
    line.append(label);
  }
  return line;
}
