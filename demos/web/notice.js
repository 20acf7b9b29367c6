// The banner. It shows one problem, until that is over or is dismissed.

import { $ } from "./dom.js";

const GAP_PX = 16;

export class Notice {
  #problem = null;
  #standing = null;

  constructor() {
    $("dismiss").onclick = () => this.show(null);
  }

  show(problem) {
    this.#problem = problem;
    this.#draw();
  }

  /** A problem that cannot be dismissed, and is shown in place of any other until it is null. */
  stand(problem) {
    this.#standing = problem;
    this.#draw();
  }

  /** Takes the banner down if it is about one of these kinds of problem. */
  solved(...kinds) {
    if (kinds.includes(this.#problem?.kind)) this.show(null);
  }

  #draw() {
    const problem = this.#standing ?? this.#problem;
    $("notice").hidden = !problem;
    $("dismiss").hidden = Boolean(this.#standing);
    $("notice-title").textContent = problem?.message ?? "";
    $("notice-advice").textContent = problem?.advice ?? "";
    // Whatever is scrolled to, or takes the focus, then stops short of the banner.
    document.documentElement.style.scrollPaddingTop = `${$("notice").offsetHeight + GAP_PX}px`;
  }
}
