// Which agents can be chosen, which one is, and the instructions that the user has written for each.

import { EXAMPLES, served } from "./agents.js";
import { $ } from "./dom.js";

const STORED_AS = "antiphon.agents";

export class AgentChoice {
  #agents = new Map(Object.entries(EXAMPLES));
  #usual = "assistant";
  // A browser that goes Back restores some controls and not others, so the page restores these.
  #user = restore();

  constructor() {
    this.#show();
    $("agent").addEventListener("change", () => {
      this.#user.picked = $("agent").value;
      this.#store();
      this.#showChosen();
    });
    $("instructions").addEventListener("input", () => {
      this.#user.picked = $("agent").value;
      this.#user.written[$("agent").value] = $("instructions").value;
      this.#store();
    });
  }

  get agent() {
    return this.#agents.get($("agent").value);
  }

  /** Takes the server's answer. Its own agents replace the examples, which would be laid on them. */
  offer({ data, confirms_tools, default_instructions }) {
    if (!data) return;
    const own = data.map((each) => [`server:${each.id}`, served(each)]);
    this.#agents = new Map(own.length ? own : Object.entries(EXAMPLES));
    // An operator who has set instructions expects to meet them.
    const example = confirms_tools && default_instructions ? "restaurant" : "assistant";
    this.#usual = own[0]?.[0] ?? example;
    this.#show();
  }

  #show() {
    const options = [...this.#agents].map(([id, { name }]) => new Option(name, id));
    $("agent").replaceChildren(...options);
    $("agent").value = this.#agents.has(this.#user.picked) ? this.#user.picked : this.#usual;
    this.#showChosen();
  }

  #showChosen() {
    const { instructions, hint, model, locked = false } = this.agent;
    const text = locked ? "" : (this.#user.written[$("agent").value] ?? instructions);
    // Setting even the same text would move the cursor of someone who is typing.
    if ($("instructions").value !== text) $("instructions").value = text;
    $("instructions").placeholder = model ? "The agent's own" : "Server default";
    $("instructions").disabled = $("voice").disabled = locked;
    $("hint").textContent = hint;
  }

  #store() {
    try {
      sessionStorage.setItem(STORED_AS, JSON.stringify(this.#user));
    } catch {
      // Storage is blocked or full, so the choice lasts only as long as the page.
    }
  }
}

function restore() {
  const nothing = { picked: null, written: {} };
  try {
    return JSON.parse(sessionStorage.getItem(STORED_AS)) ?? nothing;
  } catch {
    return nothing;
  }
}
