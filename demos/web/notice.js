// The banner. It shows one problem, until that is over or is dismissed.

import { $ } from "./dom.js";

export class Notice {
  #kind = null;

  constructor() {
    $("dismiss").onclick = () => this.show(null);
  }

  show(problem) {
    this.#kind = problem?.kind;
    $("notice").hidden = !problem;
    $("notice-title").textContent = problem?.message ?? "";
    $("notice-advice").textContent = problem?.advice ?? "";
  }

  /** Takes the banner down if it is about one of these kinds of problem. */
  solved(...kinds) {
    if (kinds.includes(this.#kind)) this.show(null);
  }
}
