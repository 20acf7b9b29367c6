// The list of the calls that the server has recorded, and its search.

import { $, make } from "./dom.js";
import { recordings } from "./server.js";

const TYPING_PAUSE_MS = 250;
const ROWS_AT_ONCE = 20;

export class PastCalls {
  #apiKey;
  #replay;
  #lastId = null;
  #request = 0;
  #pause;

  /** `apiKey()` gives the key, and `replay(id)` is called for the call that is clicked. */
  constructor(apiKey, replay) {
    this.#apiKey = apiKey;
    this.#replay = replay;
    $("search").oninput = () => {
      clearTimeout(this.#pause);
      this.#pause = setTimeout(() => this.refresh(), TYPING_PAUSE_MS);
    };
    $("refresh").onclick = () => this.refresh();
    $("older").onclick = () => this.#load(this.#lastId);
  }

  refresh() {
    return this.#load(null);
  }

  async #load(after) {
    const request = ++this.#request;
    const search = $("search").value.trim();
    const calls = [];
    let page = { last_id: after, has_more: true };
    // The server reads only so many records at a time, and may find nothing in them.
    while (page.has_more && calls.length < ROWS_AT_ONCE) {
      page = await recordings(this.#apiKey(), search, page.last_id);
      if (request !== this.#request) return;
      if (!page.data) return this.#showRefusal(page.error?.code);
      calls.push(...page.data);
    }
    if (!after) $("calls").replaceChildren();
    $("calls").append(...calls.map((call) => this.#row(call)));
    this.#lastId = page.last_id;
    $("older").hidden = !page.has_more;
    $("past").hidden = $("past-calls").hidden = false;
    const none = search ? "No call mentions that." : "No call has been recorded yet.";
    $("past-note").textContent = $("calls").children.length ? "" : none;
  }

  #showRefusal(code) {
    $("calls").replaceChildren();
    $("older").hidden = true;
    if (code === "key_required") {
      $("past").hidden = false;
      $("past-calls").hidden = true;
      $("past-note").textContent = "Start the server with --api-key to see its recordings here.";
    } else if (code === "invalid_api_key" || code === "not_recording") {
      $("past").hidden = true;
    } else {
      $("past-note").textContent = "The server did not answer. Press Refresh once it is back.";
    }
  }

  #row({ id, started_at, duration_s, caller, outcome, tools, excerpt }) {
    const seconds = Math.round(duration_s);
    const length = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
    const when = new Date(started_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const facts = [length, caller, ...tools, outcome === "unfinished" && outcome].filter(Boolean);
    const button = make("button");
    button.append(
      make("b", "", when),
      make("span", "excerpt", excerpt),
      make("span", "facts", facts.join(" · ")),
    );
    button.onclick = () => this.#replay(id);
    const row = make("li");
    row.append(button);
    return row;
  }
}
