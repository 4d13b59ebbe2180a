// The tables of running and finished jobs, and their order.

import { h } from "./dom.js";
import { termFor } from "./filter.js";
import { amount, capital, clock, duration, known, rate, resourceName, size, unitOf } from "./format.js";
import { badge, jobAddress, meter, sparkline, stateOf, table, tone, verdictOf } from "./widgets.js";

const MOST_LABELS = 3;

/**
 * @typedef {object} Listing
 * @property {(query: string) => void} filter
 * @property {(job: Brief) => boolean} hasNamesake
 * @property {string[]} chosen for a comparison
 * @property {(job: Brief) => void} choose
 */

/** @param {Brief} job */
function rank(job) {
  if (job.verdict === "runaway" || job.at_limit) return 0;
  if (job.verdict === "leak") return 1;
  if (job.state !== "running") return 2;
  return job.verdict === "growing" ? 3 : 4;
}

/** Calm jobs go by age, not size, so that their rows stay put. @param {Brief} a @param {Brief} b */
export function byUrgency(a, b) {
  const never = Number.MAX_VALUE;
  return rank(a) - rank(b) || (a.eta_s ?? never) - (b.eta_s ?? never) || b.started_unix_s - a.started_unix_s;
}

/** @param {Brief} job @param {Listing} listing */
function nameCell(job, { filter, hasNamesake, chosen, choose }) {
  const labels = Object.entries(job.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  /** The filter field does the same for the keyboard. @param {string} field @param {string} text */
  const chip = (field, text) => {
    const onclick = () => filter(termFor(field, text));
    return h("button.chip", { class: field, tabindex: -1, title: `Show only ${field} ${text}`, onclick }, text);
  };
  return h(
    "th.job",
    { scope: "row" },
    h("input", {
      type: "checkbox",
      title: "Choose for a comparison",
      checked: chosen.includes(job.id),
      onchange: () => choose(job),
    }),
    h("a.name", { href: jobAddress(job.id) }, job.name),
    hasNamesake(job) && h("small", null, `${job.id}, from ${clock(job.started_unix_s)}`),
    h(
      "small",
      null,
      job.user && chip("user", job.user),
      job.parent_id && h("span", null, `inside ${job.parent_id}`),
      labels.slice(0, MOST_LABELS).map((label) => chip("label", label)),
      labels.length > MOST_LABELS && h("span", null, `+${labels.length - MOST_LABELS}`),
    ),
  );
}

/** @param {Brief} job */
function memoryCell(job) {
  const gpus = Object.entries(job.gpus);
  const onGpus = gpus.every(([, bytes]) => known(bytes))
    ? gpus.reduce((sum, [, bytes]) => sum + (bytes ?? 0), 0)
    : null;
  return h(
    "td.memory",
    null,
    size(job.mem_bytes),
    known(job.limit_bytes) && h("span.dim", null, ` of ${size(job.limit_bytes)}`),
    meter(job.mem_bytes, job.limit_bytes),
    gpus.length > 0 &&
      h("small", null, `${gpus.length > 1 ? `${gpus.length} GPUs` : `GPU ${gpus[0][0]}`}: ${size(onGpus)}`),
  );
}

/** @param {Brief} job */
function whereCell(job) {
  const place = known(job.rate_per_s) && job.state !== "finished" && resourceName(job.resource, job.device);
  return h(
    "td.where",
    null,
    job.location && h("code", { title: job.location }, job.location),
    place && h("small", null, place),
  );
}

/** @param {Brief[]} jobs @param {Listing} listing */
export function viewRunning(jobs, listing) {
  const rows = jobs.map((job) =>
    h(
      "tr",
      { key: job.id, class: rank(job) < 2 && "alarming" },
      nameCell(job, listing),
      h(
        "td.verdict",
        null,
        job.at_limit && badge("at_limit"),
        (!job.at_limit || known(job.rate_per_s)) && badge(job.verdict),
        job.state !== "running" && badge(job.state),
      ),
      h(
        "td.left",
        { class: tone(job.verdict) },
        known(job.eta_s) && !job.at_limit && h("strong", null, duration(job.eta_s)),
      ),
      h(
        "td.rate",
        null,
        known(job.rate_per_s) && `+${rate(job.resource, job.rate_per_s)}`,
        known(job.per_step) && h("small", null, `${amount(unitOf(job.resource), job.per_step)} per step`),
      ),
      whereCell(job),
      memoryCell(job),
      h("td.history", null, sparkline(job.spark, job.verdict)),
    ),
  );
  const titles = [
    "Job.job",
    "Verdict.verdict",
    "Time left.left",
    "Rate.rate",
    "Where.where",
    "Memory.memory",
    "History.history",
  ];
  return h("div.jobs", null, table(titles, rows));
}

/** @param {Brief[]} jobs @param {Listing} listing */
export function viewFinished(jobs, listing) {
  const rows = jobs.map((job) => {
    const end = job.outcome?.at_unix_s ?? job.finished_unix_s;
    return h(
      "tr",
      { key: job.id },
      nameCell(job, listing),
      h(
        "td.outcome",
        null,
        badge(stateOf(job)),
        job.outcome &&
          !["success", "out_of_memory"].includes(job.outcome.kind) &&
          h("small", null, capital(job.outcome.headline.replace(/^was /, ""))),
        known(end) && h("small", null, `${clock(end)}, after ${duration(end - job.started_unix_s)}`),
      ),
      h("td.verdict", null, badge(verdictOf(job))),
      whereCell(job),
      h(
        "td.memory",
        null,
        size(job.peak_bytes),
        known(job.limit_bytes) && h("span.dim", null, ` of ${size(job.limit_bytes)}`),
      ),
      h("td.history", null, sparkline(job.spark, job.verdict)),
    );
  });
  const titles = [
    "Job.job",
    "Outcome.outcome",
    "Last verdict.verdict",
    "Where.where",
    "Peak.memory",
    "History.history",
  ];
  return h("div.jobs", null, table(titles, rows));
}
