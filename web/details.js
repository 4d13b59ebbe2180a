// The lower half of a job's page: events, ranks, processes and options.

import { h } from "./dom.js";
import { clock, commandLine, count, duration, known, sentence, several, size } from "./format.js";
import { eventTone } from "./plots.js";
import { badge, card, meter, prose, table } from "./widgets.js";

/** @param {Job} job */
function viewEvents({ events = [], started_unix_s: started }) {
  const items = events
    .toReversed()
    .map((event) =>
      h(
        "li",
        { key: event.number, class: eventTone(event) },
        h("time", null, clock(event.at_unix_s)),
        h("span.kind", null, event.kind.replaceAll("_", " ")),
        h(
          "p",
          null,
          prose(sentence(`it ${event.message}`)),
          event.evidence && h("small", null, sentence(event.evidence)),
        ),
      ),
    );
  const start = h(
    "li.quiet",
    null,
    h("time", null, clock(started)),
    h("span.kind", null, "start"),
    h("p", null, "Watching began."),
  );
  return card("Events", null, h("ol.events", { tabindex: 0, "aria-label": "Events, the latest first" }, items, start));
}

/** @param {Job} job */
function viewRanks({ ranks, leaking_rank: leaking }) {
  if (!ranks?.length) return null;
  const gpus = ranks.some((rank) => known(rank.gpu_bytes));
  const rows = ranks.map(({ rank, pid, mem_bytes: memory, gpu_bytes: gpu, growth_bytes: growth }) =>
    h(
      "tr",
      { key: rank },
      h("th", { scope: "row" }, h("span.named", null, rank, rank === leaking && badge("leak"))),
      h("td.figure", null, pid),
      h("td.figure", null, size(memory)),
      gpus && h("td.figure", null, size(gpu)),
      h("td.figure", null, known(growth) && growth > 0 && "+", size(growth)),
    ),
  );
  const titles = ["Rank", "PID.figure", "Memory.figure", ...(gpus ? ["GPU.figure"] : []), "Growth.figure"];
  return card("Ranks", null, h("div.scrolls", null, table(titles, rows)));
}

/** @param {Job} job */
function viewMembers({ members, processes, mem_bytes: total }) {
  if (!members?.length) return null;
  const gpus = members.some((member) => known(member.gpu_bytes));
  const rows = members.map(({ pid, name, rank, mem_bytes: memory, gpu_bytes: gpu }) =>
    h(
      "tr",
      { key: pid },
      h("th", { scope: "row" }, h("bdi", null, name), known(rank) && h("span.dim", null, ` rank ${rank}`)),
      h("td.figure", null, pid),
      h("td.figure", null, size(memory)),
      h("td.share", null, meter(memory, total)),
      gpus && h("td.figure", null, known(gpu) ? size(gpu) : "–"),
    ),
  );
  return card(
    "Processes",
    h(
      "span.count",
      null,
      members.length < processes && `the largest ${members.length} of `,
      count(Math.max(processes, members.length)),
    ),
    h(
      "div.scrolls",
      null,
      table(["Name", "PID.figure", "Memory.figure", "Share.share", ...(gpus ? ["GPU.figure"] : [])], rows),
    ),
  );
}

/** @param {Job} job */
export function gpuLimit(job) {
  const given = job.settings?.gpu_limit;
  if (typeof given === "string" && given.endsWith("%")) return given;
  const limit = job.resources.find((resource) => resource.kind === "gpu")?.limit ?? given;
  return typeof limit === "number" ? size(limit) : (limit ?? "none");
}

/** @param {Job} job */
function describeBrakes({ brakes, scope }) {
  if (!brakes) return null;
  const absence = scope?.absence ? ` (it has no cgroup of its own: ${scope.absence})` : "";
  return [
    brakes.method === "cgroup" ? `its cgroup${scope?.unit ? `, ${scope.unit}` : ""}` : `signals${absence}`,
    brakes.no_throttle_reason && `; it is not throttled: ${brakes.no_throttle_reason}`,
    brakes.tracking === "best_effort" && "; a process that detaches between two looks is missed",
  ];
}

/** @param {Job} job */
function viewOptions(job) {
  const { options } = job;
  if (!options) return null;
  const saving = options.checkpoint_signal ?? (options.checkpoint_command && "a command");
  /** @type {[string, Child][]} */
  const facts = [
    ["Command", job.command?.length ? h("code", null, commandLine(job.command)) : null],
    ["Cgroup", job.cgroup && h("code", null, job.cgroup)],
    ["Adopted by", job.rule && `the rule ${job.rule}`],
    ["Limit", known(job.limit_bytes) ? [size(job.limit_bytes), options.hard_limit && ", with a hard limit"] : "none"],
    ["GPU limit", gpuLimit(job) !== "none" && `${gpuLimit(job)} on each`],
    ["On a leak", options.on_leak],
    ["At the limit", `${options.on_limit}; grace ${duration(options.grace_s)}`],
    [
      "Checkpoint",
      saving && `by ${saving}, ${duration(options.checkpoint_lead_s)} before the end; ${job.checkpoints ?? 0} so far`,
    ],
    ["Held for", job.held_s ? duration(job.held_s) : null],
    ["Restarts", job.restarts || null],
    ["Brakes", describeBrakes(job)],
    ["GPU memory", job.gpu_unavailable && `unavailable: ${job.gpu_unavailable}`],
    ["Not released", job.gpu_unreleased_bytes ? `${size(job.gpu_unreleased_bytes)} of GPU memory` : null],
    ["Survivors", job.survivors ? `${several(job.survivors, "process", "processes")} outlived SIGKILL` : null],
  ];
  const rows = facts.map(([name, value]) => value && [h("dt", null, name), h("dd", null, value)]);
  return card("Options", null, h("dl.facts", null, rows));
}

/** @param {Job} job */
export function viewDetails(job) {
  if (!job.events) return null;
  return h(
    "div.details",
    null,
    h("div", null, viewEvents(job)),
    h("div", null, viewRanks(job), viewMembers(job), viewOptions(job)),
  );
}
