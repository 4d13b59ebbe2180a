// What a job's owner can do from its page.

import { Action } from "./action.js";
import { call, Refusal } from "./api.js";
import { gpuLimit } from "./details.js";
import { h } from "./dom.js";
import { duration, known, sentence, size, suggestLimit } from "./format.js";
import { banner, icon, isAtLimit } from "./widgets.js";

/** @typedef {{limit?: string, gpu_limit?: string}} Limits */

const NEEDS_CONFIRMATION = 428;
const FIELDS = { limit: "Host memory", gpu_limit: "Each GPU" };

/** @param {Resource[]} resources of one kind */
function proposal(resources) {
  const near = resources.filter(
    ({ limit, used, eta_s: left }) => known(limit) && (known(left) || Number(used) >= 0.8 * limit),
  );
  return near.length ? suggestLimit(Math.max(...near.flatMap(({ limit, used }) => [limit ?? 0, used ?? 0]))) : "";
}

/** The daemon names an option by its flag. @param {unknown} error */
function withFieldTitles(error) {
  if (error instanceof Refusal)
    error.message = error.message.replace(/^--(gpu-)?limit: /, (_, gpu) => `for ${gpu ? "each GPU" : "host memory"}, `);
  return error;
}

export class Controls {
  /** @type {"limit" | "stop" | null} */
  dialog = null;
  /** What the limit dialog was opened with. Live updates must not change what is being typed. @type {Limits} */
  proposed = {};
  /** Limits that wait for a confirmation, and what they would do. @type {{limits: Limits, warning: string} | null} */
  risky = null;
  hasAsked = false;

  /** @param {() => void} redraw @param {(job: Job) => void} changed */
  constructor(redraw, changed) {
    this.redraw = redraw;
    this.changed = changed;
    this.action = new Action(redraw);
  }

  /** @param {Job} job @param {string} method @param {string} path @param {AbortSignal} signal @param {object} [body] */
  async send(job, method, path, signal, body) {
    this.changed(await (await call(method, `jobs/${encodeURIComponent(job.id)}${path}`, { body, signal })).json());
  }

  /** @param {Job} job @param {string} name of its route @param {string} failure */
  post(job, name, failure) {
    this.action.run(name, failure, async (signal) => {
      await this.send(job, "POST", `/${name}`, signal);
      this.hasAsked ||= name === "why";
      this.dismiss();
    });
  }

  /** @param {Job} job @param {Limits} limits @param {{resumes?: boolean, isConfirmed?: boolean}} how */
  saveLimits(job, limits, { resumes, isConfirmed }) {
    this.action.run("limit", "That did not work", async (signal) => {
      try {
        await this.send(job, "PATCH", isConfirmed ? "" : "?careful=1", signal, limits);
      } catch (error) {
        if (!(error instanceof Refusal && error.status === NEEDS_CONFIRMATION)) throw withFieldTitles(error);
        this.risky = { limits, warning: error.message };
        return;
      }
      if (resumes) await this.send(job, "POST", "/resume", signal);
      this.dismiss();
    });
  }

  /** @param {Job} job */
  download(job) {
    this.action.run("report", "The report could not be made", async (signal) => {
      const page = await (await call("GET", `jobs/${encodeURIComponent(job.id)}/report`, { signal })).blob();
      const href = URL.createObjectURL(page);
      Object.assign(document.createElement("a"), { href, download: `leakbrake-${job.id}.html` }).click();
      URL.revokeObjectURL(href);
    });
  }

  /** Closing it, and not just removing it, gives the focus back to its button. */
  dismiss = () => document.querySelector("dialog")?.close();

  /** @param {"limit" | "stop"} dialog @param {Job} job */
  open(dialog, job) {
    /** @param {string} kind */
    const propose = (kind) => proposal(job.resources.filter((resource) => resource.kind === kind));
    Object.assign(this, { dialog, risky: null, proposed: { limit: propose("memory"), gpu_limit: propose("gpu") } });
    this.action.clear();
  }

  /** @param {Child} title @param {(event: SubmitEvent) => void} submit @param {Child[]} body */
  viewDialog(title, submit, ...body) {
    const onsubmit = (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      submit(event);
    };
    const onclose = () => {
      this.dialog = null;
      this.action.request?.abort();
      this.action.clear();
    };
    const oninput = () => {
      this.risky = null;
      this.action.clear();
    };
    return h(
      "dialog",
      {
        key: this.dialog,
        "aria-labelledby": "dialog-title",
        created: (/** @type {HTMLDialogElement} */ element) => element.showModal(),
        onclose,
      },
      h("form", { onsubmit, oninput }, h("h2", { id: "dialog-title" }, title), body),
    );
  }

  /** Enter in a field presses the first. @param {Child[]} buttons */
  viewFooter(...buttons) {
    const cancel = h("button", { type: "button", autofocus: this.dialog === "stop", onclick: this.dismiss }, "Cancel");
    return [this.action.viewProblem(), h("footer", null, buttons, cancel)];
  }

  /** @param {Job} job */
  viewRisk(job) {
    const { risky } = this;
    const onclick = () => risky && this.saveLimits(job, risky.limits, { isConfirmed: true });
    const confirm = h("button.destructive.dismiss", { type: "button", onclick }, "Set it anyway");
    return risky && banner("risk", "bad", "warning", confirm, sentence(risky.warning));
  }

  /** @param {Job} job */
  viewLimitDialog(job) {
    const gpus = job.resources.filter((resource) => resource.kind === "gpu");
    const held = gpus.map((gpu) => gpu.used).filter(known);
    const paused = job.state === "paused";
    const busy = Boolean(this.action.doing);
    /** @param {keyof Limits} name @param {string} hint */
    const field = (name, hint) =>
      h(
        "label",
        null,
        FIELDS[name],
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
      const typed = [...new FormData(/** @type {HTMLFormElement} */ (event.target))]
        .map(([name, value]) => [name, String(value).trim()])
        .filter(([, value]) => value);
      this.saveLimits(job, Object.fromEntries(typed), { resumes: event.submitter?.id === "and-resume" });
    };
    return this.viewDialog(
      "Raise the limit",
      submit,
      field(
        "limit",
        `It holds ${size(job.mem_bytes)}; the limit is ${known(job.limit_bytes) ? size(job.limit_bytes) : "none"}.`,
      ),
      (gpus.length > 0 || gpuLimit(job) !== "none") &&
        field(
          "gpu_limit",
          `It holds up to ${size(held.length ? Math.max(...held) : null)}; the limit is ${gpuLimit(job)}.`,
        ),
      h("p.dim", null, "Write a size like 24G or 80%, or none."),
      this.viewRisk(job),
      this.viewFooter(
        paused && h("button.primary", { id: "and-resume", "aria-disabled": String(busy) }, "Save and resume"),
        h("button", { class: !paused && "primary", "aria-disabled": String(busy) }, busy ? "Saving…" : "Save"),
      ),
    );
  }

  /** @param {Job} job */
  viewStopDialog(job) {
    const busy = Boolean(this.action.doing);
    return this.viewDialog(
      ["Stop ", h("bdi", null, job.name), "?"],
      () => this.post(job, "stop", "The job could not be stopped"),
      h(
        "p",
        null,
        `Its processes get SIGTERM, and SIGKILL after ${duration(job.options?.grace_s)}. What it has not saved is lost.`,
      ),
      this.viewFooter(h("button.destructive", { "aria-disabled": String(busy) }, busy ? "Stopping…" : "Stop the job")),
    );
  }

  /** A refusal outside a dialog. */
  viewProblem() {
    return !this.dialog && this.action.viewProblem();
  }

  /** @param {Job} job */
  view(job) {
    const { doing } = this.action;
    /** A button that is truly disabled would drop the focus. @param {string} shape @param {string} text @param {() => void} onclick @param {string | false} [look] */
    const button = (shape, text, onclick, look) =>
      h("button", { class: look, "aria-disabled": String(Boolean(doing)), onclick }, icon(shape), text);
    const paused = job.state === "paused";
    const needsRoom = paused && isAtLimit(job);
    const resume = () =>
      needsRoom ? this.open("limit", job) : this.post(job, "resume", "The job could not be resumed");
    const pause = () => this.post(job, "pause", "The job could not be paused");
    const buttons = job.state !== "finished" && [
      button("code", "Find the cause", () => this.post(job, "why", "The job could not be asked")),
      button("raise", "Raise limit", () => this.open("limit", job), needsRoom && "primary"),
      paused
        ? button("play", doing === "resume" ? "Resuming…" : "Resume", resume, !needsRoom && "primary")
        : job.state !== "ending" && button("pause", doing === "pause" ? "Pausing…" : "Pause", pause),
      button("stop", "Stop", () => this.open("stop", job), "danger"),
    ];
    const dialog = this.dialog && (this.dialog === "stop" ? this.viewStopDialog(job) : this.viewLimitDialog(job));
    return h(
      "div.controls",
      null,
      button("download", "Report", () => this.download(job)),
      buttons,
      dialog,
    );
  }
}
