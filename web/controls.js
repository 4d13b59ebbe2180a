// What a job's owner can do from its page.

import { call, explain } from "./api.js";
import { gpuLimit } from "./details.js";
import { h } from "./dom.js";
import { duration, known, sentence, size, suggestLimit } from "./format.js";
import { banner, icon, prose } from "./widgets.js";

/** @typedef {{limit?: string, gpu_limit?: string}} Limits */

/** @param {Resource[]} resources of one kind */
function proposal(resources) {
  const near = resources.filter(
    ({ limit, used, eta_s: left }) => known(limit) && (known(left) || Number(used) >= 0.8 * limit),
  );
  return near.length ? suggestLimit(Math.max(...near.flatMap(({ limit, used }) => [limit ?? 0, used ?? 0]))) : "";
}

export class Controls {
  /** @type {"limit" | "stop" | null} */
  dialog = null;
  /** What the limit dialog was opened with. Live updates must not change what is being typed. @type {Limits} */
  proposed = {};
  problem = "";
  busy = false;

  /** @param {() => void} redraw @param {(job: Job) => void} changed */
  constructor(redraw, changed) {
    this.redraw = redraw;
    this.changed = changed;
  }

  /** Makes the calls in turn, up to the first refusal. @param {Job} job @param {[string, string, object?][]} calls */
  async act(job, ...calls) {
    if (this.busy) return;
    Object.assign(this, { busy: true, problem: "" });
    this.redraw();
    try {
      for (const [method, path, body] of calls)
        this.changed(await (await call(method, `jobs/${encodeURIComponent(job.id)}${path}`, { body })).json());
      this.dismiss();
    } catch (error) {
      this.problem = explain(error);
    }
    this.busy = false;
    this.redraw();
  }

  /** Closing it, and not just removing it, gives the focus back to its button. */
  dismiss = () => document.querySelector("dialog")?.close();

  /** @param {"limit" | "stop"} dialog @param {Job} job */
  open(dialog, job) {
    /** @param {string} kind */
    const propose = (kind) => proposal(job.resources.filter((resource) => resource.kind === kind));
    Object.assign(this, { dialog, problem: "", proposed: { limit: propose("memory"), gpu_limit: propose("gpu") } });
    this.redraw();
  }

  /** @param {Child} title @param {(event: SubmitEvent) => void} submit @param {Child[]} body */
  viewDialog(title, submit, ...body) {
    const onsubmit = (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      submit(event);
    };
    const onclose = () => {
      Object.assign(this, { dialog: null, problem: "" });
      this.redraw();
    };
    return h(
      "dialog",
      {
        key: this.dialog,
        "aria-labelledby": "dialog-title",
        created: (/** @type {HTMLDialogElement} */ element) => element.showModal(),
        onclose,
      },
      h("form", { onsubmit }, h("h2", { id: "dialog-title" }, title), body),
    );
  }

  /** @param {Child[]} buttons */
  viewFooter(...buttons) {
    const cancel = h("button", { type: "button", autofocus: this.dialog === "stop", onclick: this.dismiss }, "Cancel");
    return [
      this.problem && banner("problem", "bad", "warning", prose(sentence(this.problem))),
      h("footer", null, cancel, buttons),
    ];
  }

  /** @param {Job} job */
  viewLimitDialog(job) {
    const gpus = job.resources.filter((resource) => resource.kind === "gpu");
    const held = gpus.map((gpu) => gpu.used).filter(known);
    const paused = job.state === "paused";
    /** @param {keyof Limits} name @param {string} title @param {string} hint */
    const field = (name, title, hint) =>
      h(
        "label",
        null,
        title,
        h("input", {
          name,
          value: this.proposed[name],
          autofocus: Boolean(this.proposed[name]),
          placeholder: "unchanged",
          autocomplete: "off",
          spellcheck: "false",
        }),
        h("small", null, hint),
      );
    /** @param {SubmitEvent} event */
    const submit = (event) => {
      const typed = [...new FormData(/** @type {HTMLFormElement} */ (event.target))].map(([name, value]) => [
        name,
        String(value).trim(),
      ]);
      /** @type {[string, string, object?][]} */
      const calls = [["PATCH", "", Object.fromEntries(typed.filter(([, value]) => value))]];
      if (event.submitter?.id === "and-resume") calls.push(["POST", "/resume"]);
      this.act(job, ...calls);
    };
    return this.viewDialog(
      "Raise the limit",
      submit,
      field(
        "limit",
        "Host memory",
        `It holds ${size(job.mem_bytes)}; the limit is ${known(job.limit_bytes) ? size(job.limit_bytes) : "none"}.`,
      ),
      (gpus.length > 0 || gpuLimit(job) !== "none") &&
        field(
          "gpu_limit",
          "Each GPU",
          `It holds up to ${size(held.length ? Math.max(...held) : null)}; the limit is ${gpuLimit(job)}.`,
        ),
      h(
        "p.dim",
        null,
        `Write a size like 24G or 80%, or none. A size below what it holds sets off its action (${job.options?.on_limit}) at once.`,
      ),
      this.viewFooter(
        h("button", { class: !paused && "primary" }, "Save"),
        paused && h("button.primary", { id: "and-resume" }, "Save and resume"),
      ),
    );
  }

  /** @param {Job} job */
  viewStopDialog(job) {
    return this.viewDialog(
      ["Stop ", h("bdi", null, job.name), "?"],
      () => this.act(job, ["POST", "/stop"]),
      h(
        "p",
        null,
        `Its processes get SIGTERM, and SIGKILL after ${duration(job.options?.grace_s)}. What it has not saved is lost.`,
      ),
      this.viewFooter(h("button.destructive", null, "Stop the job")),
    );
  }

  /** A refusal outside a dialog. */
  viewProblem() {
    return !this.dialog && this.problem && banner("problem", "bad", "warning", prose(sentence(this.problem)));
  }

  /** @param {Job} job */
  view(job) {
    /** A button that is truly disabled would drop the focus. @param {string} shape @param {string} text @param {() => void} onclick @param {string} [look] */
    const button = (shape, text, onclick, look) =>
      h("button", { class: look, "aria-disabled": String(this.busy), onclick }, icon(shape), text);
    const buttons = job.state !== "finished" && [
      Boolean(job.probes) && !job.cause && button("code", "Find the cause", () => this.act(job, ["POST", "/why"])),
      button("raise", "Raise limit", () => this.open("limit", job)),
      job.state === "paused"
        ? button("play", "Resume", () => this.act(job, ["POST", "/resume"]), "primary")
        : job.state !== "ending" && button("pause", "Pause", () => this.act(job, ["POST", "/pause"])),
      button("stop", "Stop", () => this.open("stop", job), "danger"),
    ];
    const dialog = this.dialog && (this.dialog === "stop" ? this.viewStopDialog(job) : this.viewLimitDialog(job));
    return h("div.controls", null, buttons, dialog);
  }
}
