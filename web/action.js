// One request that changes something: whether it is under way, and what went wrong.

import { explain } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { banner, prose } from "./widgets.js";

const PATIENCE_MS = 20_000;

export class Action {
  /** What is being done, or empty. */
  doing = "";
  problem = "";
  /** @type {AbortController | null} */
  request = null;

  /** @param {() => void} redraw */
  constructor(redraw) {
    this.redraw = redraw;
  }

  /**
   * Does nothing while another is under way.
   * @param {string} name
   * @param {string} failure the start of a sentence: "The job could not be stopped"
   * @param {(signal: AbortSignal) => Promise<unknown>} work
   */
  async run(name, failure, work) {
    if (this.doing) return;
    const request = new AbortController();
    Object.assign(this, { doing: name, problem: "", request });
    this.redraw();
    try {
      await work(AbortSignal.any([request.signal, AbortSignal.timeout(PATIENCE_MS)]));
    } catch (error) {
      this.problem = request.signal.aborted
        ? "Cancelled. If the daemon had the request already, it may still carry it out."
        : `${failure}: ${explain(error)}`;
    }
    Object.assign(this, { doing: "", request: null });
    this.redraw();
  }

  clear = () => {
    this.problem = "";
    this.redraw();
  };

  viewProblem() {
    const dismiss = h("button.small.dismiss", { type: "button", onclick: this.clear }, "Dismiss");
    return this.problem && banner("problem", "bad", "warning", dismiss, prose(sentence(this.problem)));
  }
}
