// The tables of running and finished jobs, their order and their filter.

import { h } from "./dom.js";
import { amount, capital, clock, duration, known, rate, resourceName, size, unitOf } from "./format.js";
import { badge, jobAddress, meter, sparkline, stateOf, table, tone, verdictOf } from "./widgets.js";

const MOST_LABELS = 3;

/** @param {Brief} job */
function rank(job) {
  if (job.verdict === "runaway") return 0;
  if (job.verdict === "leak") return 1;
  if (job.state !== "running") return 2;
  return job.verdict === "growing" ? 3 : 4;
}

/** Calm jobs go by age, not size, so that their rows stay put. @param {Brief} a @param {Brief} b */
export function byUrgency(a, b) {
  const never = Number.MAX_VALUE;
  return rank(a) - rank(b) || (a.eta_s ?? never) - (b.eta_s ?? never) || b.started_unix_s - a.started_unix_s;
}

/**
 * Every word must match: part of a name, id, user or label, or else user:NAME, name:PART or label:KEY[=VALUE].
 * @param {string} query
 * @returns {(job: Brief) => boolean}
 */
export function matcher(query) {
  const words = [...query.toLowerCase().matchAll(/(?:(user|name|label):)?(?:"([^"]*)"?|(\S+))/g)];
  return (job) =>
    words.every(([, field, quoted, bare]) => {
      const word = quoted ?? bare;
      const [name, user] = [job.name.toLowerCase(), (job.user ?? "").toLowerCase()];
      const labels = Object.entries(job.labels ?? {}).map(([key, value]) => `${key}=${value}`.toLowerCase());
      if (field === "user") return user === word;
      if (field === "name") return name.includes(word);
      if (field === "label") return labels.some((label) => label === word || label.startsWith(`${word}=`));
      return [name, user, job.id, ...labels].some((text) => text.includes(word));
    });
}

/** @param {Brief} job @param {(query: string) => void} filter */
function nameCell(job, filter) {
  const labels = Object.entries(job.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  /** The filter field does the same for the keyboard. @param {string} field @param {string} text */
  const chip = (field, text) => {
    const onclick = () => filter(/\s/.test(text) ? `${field}:"${text}"` : `${field}:${text}`);
    return h("button.chip", { class: field, tabindex: -1, title: `Show only ${field} ${text}`, onclick }, text);
  };
  return h(
    "th.job",
    { scope: "row" },
    h("a.name", { href: jobAddress(job.id), title: job.name }, job.name),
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

/** @param {Brief[]} jobs @param {(query: string) => void} filter */
export function viewRunning(jobs, filter) {
  const rows = jobs.map((job) =>
    h(
      "tr",
      { key: job.id, class: rank(job) < 2 && "alarming" },
      nameCell(job, filter),
      h("td.verdict", null, badge(job.verdict), job.state !== "running" && badge(job.state)),
      h("td.left", { class: tone(job.verdict) }, known(job.eta_s) && h("strong", null, duration(job.eta_s))),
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

/** @param {Brief[]} jobs @param {(query: string) => void} filter */
export function viewFinished(jobs, filter) {
  const rows = jobs.map((job) => {
    const end = job.outcome?.at_unix_s ?? job.finished_unix_s;
    return h(
      "tr",
      { key: job.id },
      nameCell(job, filter),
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
