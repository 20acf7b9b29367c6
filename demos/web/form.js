// Shows the form that the server is filling in for a tool, from its first value to the call.

import { $, make } from "./dom.js";

const STATUS = {
  filling: "Filling in",
  confirming: "Waiting for your yes",
  ready: "Not called yet",
  called: "Called",
  closed: "Not called",
};

export class FormCard {
  #tool = null;
  #status = null;

  clear() {
    this.#tool = this.#status = null;
    $("form").hidden = true;
  }

  addEvent(event) {
    switch (event.type) {
      case "form.updated":
        if (event.status === "closed") this.close();
        else this.#show(event);
        break;
      case "response.function_call_arguments.done":
      case "server_tool.called":
        if (event.name === this.#tool) this.#setStatus("called");
    }
  }

  /** The values stay in view, with what became of them. */
  close() {
    if (this.#tool && this.#status !== "called") this.#setStatus("closed");
  }

  #show({ name, status, fields }) {
    this.#tool = name;
    $("form").hidden = false;
    $("form-title").textContent = name.replaceAll("_", " ");
    $("form-fields").replaceChildren(...fields.map(field));
    this.#setStatus(status);
  }

  #setStatus(status) {
    this.#status = $("form").dataset.status = status;
    $("form-status").textContent = STATUS[status];
  }
}

function field({ label, value }) {
  const pair = make("div", value === null ? "missing" : "");
  pair.append(make("dt", "", label), make("dd", "", value ?? "–"));
  return pair;
}
