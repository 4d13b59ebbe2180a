// Which charts a job has, and what is in each: lines, limit, forecast and marks.

import { amount, capital, duration, known, resourceName } from "./format.js";
import { column, cpuUse, rowFrom, stepTimes, toRows } from "./series.js";

/** @typedef {import("./axes.js").Axis} Axis */

// A forecast much longer than the job's life would squeeze that life into a sliver. Zooming out shows the rest.
const MOST_LIVES_AHEAD = 8;
const VERDICTS = ["starting", "steady", "growing", "leak", "runaway"];

/** The word and tone of each kind of event. @type {Record<string, [string, string]>} */
const EVENTS = {
  leak: ["leak", "bad"],
  runaway: ["runaway", "bad"],
  escalate: ["escalated", "bad"],
  alert: ["alert", "bad"],
  resolved: ["resolved", "good"],
  checkpoint: ["checkpoint", "held"],
  throttle: ["throttled", "held"],
  pause: ["paused", "held"],
  release: ["resumed", "good"],
  terminate: ["terminated", "bad"],
  kill: ["killed", "bad"],
  kernel_kill: ["OOM kill", "bad"],
  set: ["limit set", "quiet"],
};

/** @param {JobEvent} event */
export function eventTone(event) {
  return EVENTS[event.kind]?.[1] ?? (event.kind === "cause" || event.kind === "checkpointed" ? "quiet" : "warn");
}

/** The resource that the job's verdict is about. @param {Job} job @returns {Resource | undefined} */
export function urgentResource(job) {
  const named = job.resources.find((resource) => resource.summary === job.summary && resource.verdict === job.verdict);
  const rising = known(named?.rate_per_s);
  return rising ? named : job.resources.find((resource) => resource.kind === "memory");
}

/** @param {Job} job @param {Series} series @returns {Plot[]} the most urgent first */
export function choosePlots(job, series) {
  /** @param {string} kind @param {string | null} device */
  const find = (kind, device = null) => job.resources.find((each) => each.kind === kind && each.device === device);
  /** @param {string} name @param {string} source @param {string} colour @param {Line["pattern"]} [pattern] */
  const line = (name, source, colour, pattern) => ({ name, values: column(series, source), colour, pattern });
  /** @param {Line} each */
  const used = (each) => each.values.some((value) => value > 0);
  const memory = find("memory");
  const swap = line("Swap", "swap_kb", "c1");
  const parts = [line("Workers", "workers_kb", "c2", "dashed"), line("Shared", "shmem_kb", "c3", "dotted")].filter(
    used,
  );
  /** @type {Plot[]} */
  const plots = [
    {
      key: "memory",
      title: "Host memory",
      unit: "bytes",
      wide: true,
      resource: memory,
      note: memory?.unavailable,
      lines: [line("Footprint", "mem_kb", "c0"), ...parts, { ...swap, unseen: !used(swap) }],
    },
  ];
  for (const held of job.resources.filter((each) => each.kind === "gpu")) {
    const tensors = find("gpu_allocated", held.device);
    const stem = `gpu_${held.device}`;
    plots.push({
      key: stem,
      title: resourceName("gpu", held.device),
      unit: "bytes",
      wide: false,
      // Inside a pool that was reserved at the start, only the tensors grow.
      resource: tensors && outranks(tensors, held, job) ? tensors : held,
      note: held.unavailable ?? (held.source === "framework" ? "by the framework's count, without the context" : null),
      lines: [
        line("Held", `${stem}_kb`, "c2"),
        ...[line("Tensors", `${stem}_allocated_kb`, "c3", "dashed")].filter(used),
      ],
    });
  }
  /** @param {string} title @param {string} unit @param {Line} only @param {Resource} [resource] */
  const small = (title, unit, only, resource) =>
    plots.push({ key: title, title, unit, wide: false, lines: [only], resource, note: resource?.unavailable });
  if (hasSteps(series)) small("Step time", "seconds", { name: "Per step", values: stepTimes(series), colour: "c4" });
  if (used(swap)) small("Swap", "bytes", line("Swapped out", "swap_kb", "c1"));
  small("CPU", "cores", { name: "Cores", values: cpuUse(series), colour: "c5" });
  small("Open descriptors", "count", line("Most in a process", "fds", "c5"), find("descriptors"));
  const processes = line("Count", "procs", "c5");
  if (processes.values.some((value) => value > 1)) small("Process count", "count", processes, find("processes"));

  const urgent = urgentResource(job);
  const first = plots.find((plot) => urgent && plot.resource === urgent) ?? plots[0];
  return [
    { ...first, wide: true },
    ...plots.filter((plot) => plot !== first).map((plot) => ({ ...plot, wide: false })),
  ];
}

/** @param {Resource} one @param {Resource} other @param {Job} job */
function outranks(one, other, job) {
  if (other === urgentResource(job) || !known(one.rate_per_s)) return false;
  return one === urgentResource(job) || VERDICTS.indexOf(one.verdict) > VERDICTS.indexOf(other.verdict);
}

/** @param {Plot} plot */
export function isRate({ unit }) {
  return unit === "seconds" || unit === "cores";
}

/** @param {Series} series */
export function hasSteps(series) {
  return column(series, "step").some((step) => step > 0);
}

/** What time left runs to: the nearer of limit and ceiling. @param {Resource} resource */
export function nearerLine({ limit, ceiling }) {
  if (known(limit) && !(known(ceiling) && ceiling < limit)) return { value: limit, name: "limit" };
  return known(ceiling) ? { value: ceiling, name: "ceiling" } : null;
}

/** @param {Job} job @param {Resource | undefined} resource @param {Axis} axis @returns {Outlook} */
function outlookOf(job, resource, axis) {
  if (!resource) return { line: null, plateau: null, forecast: null };
  const { used, eta_s: left, limit } = resource;
  const live = job.state !== "finished";
  // A ceiling moves with the neighbours, and means something only as the end of a forecast.
  const end = live && known(left) ? nearerLine(resource) : known(limit) ? { value: limit, name: "limit" } : null;
  const line = end && { value: end.value, label: `${capital(end.name)} ${amount(resource.unit, end.value)}` };
  const pace = axis.perSecond(resource);
  /** @param {Figure | undefined} seconds */
  const after = (seconds) => axis.now + (seconds ?? left ?? 0) * pace;
  const forecast =
    live && line && left && known(used) && used < line.value && pace > 0
      ? {
          x: axis.now,
          y: used,
          to: line.value,
          likely: after(left),
          early: after(resource.eta_low_s),
          late: after(resource.eta_high_s),
          label: `${duration(left)} left${job.state === "paused" ? " once resumed" : ""}`,
        }
      : null;
  return { line, plateau: live ? (resource.plateau ?? null) : null, forecast };
}

/** @param {Job} job @param {Axis} axis @returns {Mark[]} */
function marksOf(job, axis) {
  return (job.events ?? [])
    .filter((event) => event.kind in EVENTS)
    .map((event) => {
      const [word, tone] = EVENTS[event.kind];
      const x = Math.min(axis.at(event.at_unix_s), axis.now);
      return { x, tone, label: event.dry_run ? `${word} (dry run)` : word, text: `It ${event.message}` };
    });
}

/** @param {Plot} plot @param {Figure[][]} rows @param {Range2} range @param {Outlook} outlook */
function topOf(plot, rows, [from, to], { line, plateau, forecast }) {
  let top = 0;
  for (const row of rows.slice(Math.max(rowFrom(rows, from) - 1, 0), rowFrom(rows, to) + 1))
    for (let place = 1; place < row.length; place++) top = Math.max(top, row[place] ?? 0);
  if (forecast && to > forecast.x) {
    const share = Math.min((to - forecast.x) / (forecast.early - forecast.x), 1);
    top = Math.max(top, forecast.y + share * (forecast.to - forecast.y));
  }
  // A line far above would flatten the curve. Its label then says that it is off the chart.
  for (const level of [line?.value, plateau]) if (known(level) && level <= 3 * top) top = Math.max(top, level);
  if (plot.unit === "cores") top = Math.max(top, 1);
  return (top || (plot.unit === "bytes" ? 2 ** 20 : 1)) * (plot.wide ? 1.14 : 1.2);
}

/** @param {Job} job @param {Plot} plot @param {Axis} axis @param {Range2 | null} zoom @returns {Scene} */
export function composeScene(job, plot, axis, zoom) {
  const rows = toRows(axis.xs, plot.lines);
  // A paused job is not sampled, but goes on holding what it held.
  const last = rows.at(-1);
  if (job.state === "paused" && last && !isRate(plot) && Number(last[0]) < axis.now)
    rows.push([axis.now, ...last.slice(1)]);
  const outlook = outlookOf(job, plot.resource, axis);
  const { forecast } = outlook;
  const life = Math.max(axis.now, 1);
  let end = life;
  if (forecast && forecast.likely - life > MOST_LIVES_AHEAD * life) end = 2 * life;
  else if (forecast) end = 1.03 * Math.min(forecast.late, life + 1.6 * (forecast.likely - life));
  /** @type {Range2} */
  const range = zoom ?? [0, Math.max(end, life)];
  return {
    plot,
    rows,
    range,
    outlook,
    top: topOf(plot, rows, range, outlook),
    marks: marksOf(job, axis),
    ticks: axis.ticks,
  };
}
