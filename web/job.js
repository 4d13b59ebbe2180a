// A job's page, live or in a report. It answers first: is it leaking, how long is left, and where?

import { viewAlerts } from "./alerts.js";
import { shortLocation, viewCause } from "./cause.js";
import { viewDetails } from "./details.js";
import { h } from "./dom.js";
import {
  amount,
  clock,
  count,
  duration,
  durationRange,
  ending,
  known,
  rate,
  resourceName,
  sentence,
  several,
  size,
} from "./format.js";
import { viewLine, viewMemory } from "./memory.js";
import { nearerLine, urgentResource } from "./plots.js";
import { badge, banner, isAtLimit, jobAddress, meter, phrases, prose, stateOf, tone } from "./widgets.js";

/** @param {string} title @param {Child} value @param {Child} detail @param {string} [look] */
function tile(title, value, detail, look) {
  return h("div.tile", { class: look }, h("dt", null, title), h("dd.value", null, value), h("dd", null, detail));
}

/** @param {Job} job @param {Resource} resource */
function timeTile(job, resource) {
  const { eta_s: left, eta_low_s: low, eta_high_s: high, eta_steps: steps, used, limit, plateau } = resource;
  if (job.state === "finished")
    return tile("Watched for", duration(job.elapsed_s), job.step && several(job.step, "step"));
  if (known(used) && known(limit) && used >= limit) return tile("Time left", "None", "It is at its limit", "pressing");
  if (known(plateau))
    return tile("Time left", "No end in sight", `It levels off near ${amount(resource.unit, plateau)}`, "calm");
  if (!known(left))
    return tile("Time left", job.verdict === "starting" ? "Not known" : "No end in sight", null, "calm");
  const details = [
    known(low) && known(high) && durationRange(low, high),
    known(steps) && several(steps, "step"),
    job.state === "paused" && "once resumed",
  ];
  return tile("Time left", duration(left), phrases(...details), "pressing");
}

/** @param {Job} job @param {Resource} resource */
function rateTile(job, { kind, unit, rate_per_s: perSecond, per_step: perStep, step_slowdown: slowdown }) {
  if (!known(perSecond)) return tile("Growth", job.verdict === "starting" ? "Not known" : "None", null, "calm");
  const details = [
    known(perStep) && `${amount(unit, perStep)} per step`,
    // As the daemon's evidence has it: healthy step times wander by about a tenth.
    known(slowdown) && slowdown >= 0.15 && `steps ${Math.round(100 * slowdown)}% slower`,
  ];
  return tile("Growth", `+${rate(kind, perSecond)}`, phrases(...details));
}

/** @param {Job} job @param {Resource} resource */
function useTile(job, resource) {
  const { kind, device, unit, used, peak, limit, unavailable } = resource;
  const finished = job.state === "finished";
  const line = finished ? (known(limit) ? { value: limit, name: "limit" } : null) : nearerLine(resource);
  const shown = finished ? peak : used;
  const details = [
    line ? `${line.name} ${amount(unit, line.value)}` : "no limit",
    !finished && `peak ${amount(unit, peak)}`,
  ];
  return tile(
    `${resourceName(kind, device)}${finished ? " at its peak" : ""}`,
    amount(unit, shown),
    known(shown) ? [phrases(...details), meter(shown, line?.value ?? null)] : unavailable,
  );
}

/** @param {Job} job */
function whyNoCause(job) {
  if (!job.events) return "Shown only to its owner";
  if (job.probe_asked) return "The probe is looking…";
  if (job.verdict === "steady" || job.verdict === "starting") return null;
  if (job.state === "finished") return "No cause was found";
  if (job.probes) return "No line has been found yet";
  if (job.no_recorder) return job.no_recorder;
  return job.has_python === false ? "Naming it needs run --native" : "Naming it needs watch --attach";
}

/** @param {Job} job */
function whereTile(job) {
  const cause = job.cause?.is_past ? null : job.cause;
  const [first] = cause?.locations ?? [];
  const [last] = job.outcome?.locations ?? [];
  const rank = known(job.leaking_rank) && `Rank ${job.leaking_rank}`;
  if (last && !first) return tile("Where", h("code", null, shortLocation(last)), rank || "At its end");
  if (first) return tile("Where", h("code", null, shortLocation(first)), rank || "The likeliest line");
  if (cause) return tile("Where", rank || "No single line", "See the cause below");

  return tile(
    "Where",
    rank || (job.verdict === "steady" ? "Nothing to blame" : "Not known"),
    whyNoCause(job),
    rank ? undefined : "calm",
  );
}

/** Without its last forecast, which no longer holds. @param {Job} job */
function pastGrowth(job) {
  return known(urgentResource(job)?.rate_per_s) && job.summary.replace(/^is /, "was ").split(";")[0];
}

/** @param {Job} job */
function headline(job) {
  if (job.state === "finished") return job.outcome ? ending(job, job.outcome) : "has finished";
  return job.state === "paused" && pastGrowth(job) ? `${pastGrowth(job)} before the pause` : job.summary;
}

/** @param {Job} job */
function viewEnding(job) {
  const { detail, advice, locations = [] } = job.outcome ?? {};
  return [
    detail && h("p", null, prose(sentence(detail))),
    !job.cause && locations.map((location) => h("p", null, viewLine(job, location))),
    advice && h("p", null, prose(advice)),
    pastGrowth(job) && h("p.dim", null, sentence(`it ${pastGrowth(job)}`)),
  ];
}

/** @param {Job} job @param {Muting | undefined} mute */
function viewVerdict(job, mute) {
  const resource = urgentResource(job);
  const alerts = (job.alerts ?? []).filter((alert) => alert.state === "open");
  const others = job.resources.filter(
    (each) => each !== resource && (each.verdict === "leak" || each.verdict === "runaway"),
  );
  const finished = job.state === "finished";
  const isFull = !finished && isAtLimit(job) && job.verdict !== "leak" && job.verdict !== "runaway";
  const word = finished ? stateOf(job) : isFull ? "at_limit" : job.verdict;
  return h(
    "section.card.answer",
    { class: tone(word), "aria-label": "Verdict" },
    h(
      "div.says",
      null,
      h("span", { "aria-live": "polite" }, badge(word)),
      h(
        "div",
        null,
        h("p.summary", null, sentence(`it ${isFull ? "has reached its limit" : headline(job)}`)),
        finished ? viewEnding(job) : job.evidence && h("p.dim", null, sentence(job.evidence)),
        !finished &&
          others.map(
            (each) =>
              each.summary &&
              each.device !== (resource?.device ?? "") &&
              h("p", null, sentence(`it also ${each.summary}`)),
          ),
      ),
    ),
    resource &&
      h("dl.tiles", null, timeTile(job, resource), rateTile(job, resource), whereTile(job), useTile(job, resource)),
    alerts.length > 0 && viewAlerts(alerts, { mute, brief: true }),
  );
}

/** The page has buttons in the place of the commands. @param {Job} job @param {JobEvent} event */
function explainState(job, event) {
  const hasChanged = job.events?.some((each) => each.kind === "set" && each.number > event.number);
  if (job.state !== "paused" || !hasChanged)
    return sentence(`it ${event.message.replace(/ To go on: [^.]*/, "")}`.replace("..", "."));
  const limit = known(job.limit_bytes) ? `Its limit is ${size(job.limit_bytes)} now` : "It has no limit now";
  return `${limit}, and it holds ${size(job.mem_bytes)}. ${isAtLimit(job) ? "It needs a higher one" : "It can be resumed"}.`;
}

/** Why it is not simply running. @param {Job} job */
function viewState(job) {
  const kinds = { paused: ["pause"], throttled: ["throttle"], ending: ["terminate", "kill", "checkpoint"] }[job.state];
  const event = kinds && job.events?.findLast((each) => kinds.includes(each.kind));
  const since = event && h("strong", null, `${sentence(`${job.state} since ${clock(event.at_unix_s)}`)} `);
  return [
    event &&
      banner(
        "state",
        "held",
        { ending: "stop", throttled: "gauge" }[job.state] ?? "pause",
        since,
        explainState(job, event),
      ),
    job.options?.dry_run &&
      banner("dry", "held", "info", h("strong", null, "Dry run. "), "Actions on this job are only reported."),
  ];
}

/** @param {Job} job @param {boolean} linked */
function viewFacts(job, linked) {
  const parent = job.parent_id;
  const facts = [
    h("code", null, job.id),
    job.user ?? `uid ${job.owner_uid}`,
    `started ${clock(job.started_unix_s)}`,
    job.state !== "finished" && `watched for ${duration(job.elapsed_s)}`,
    job.state !== "finished" && known(job.step) && `step ${count(job.step)}`,
    parent && ["inside ", linked ? h("a", { href: jobAddress(parent) }, parent) : parent],
  ];
  const labels = Object.entries(job.labels ?? {}).map(([key, value]) => h("li.chip.label", null, `${key}=${value}`));
  return h(
    "ul.about",
    null,
    facts.map((fact) => fact && h("li", null, fact)),
    labels,
  );
}

/**
 * @param {Job} job
 * @param {object} parts
 * @param {{first: Child, others: Child}} parts.charts
 * @param {SiteHistory | null} parts.sites
 * @param {boolean} [parts.linked] there are other pages to link to
 * @param {Child} [parts.controls]
 * @param {Child} [parts.problem]
 * @param {boolean} [parts.wasAsked] for its cause, from this page
 * @param {Muting} [parts.mute]
 */
export function viewJob(job, { charts, sites, linked = false, controls, problem, mute, wasAsked = false }) {
  return [
    h(
      "header.title",
      null,
      h(
        "div",
        null,
        h("div.named", null, h("h1", null, job.name), job.state !== "finished" && badge(job.state)),
        viewFacts(job, linked),
      ),
      controls,
    ),
    problem,
    viewState(job),
    viewVerdict(job, mute),
    viewCause(job, wasAsked),
    charts.first,
    viewMemory(job, sites),
    charts.others,
    viewDetails(job),
  ];
}
