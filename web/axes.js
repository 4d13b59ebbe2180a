// The two things that a job can be drawn against, and round numbers to mark each axis with.

import { amount, clock, count, day, KIB, timeOfDay } from "./format.js";
import { bisect, column } from "./series.js";

const DAY_S = 86400;
const TIME_GRAINS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const X_LABEL_PIXELS = 84;

/**
 * @typedef {object} Axis
 * @property {number[]} xs for each sample; never falling
 * @property {number} now
 * @property {(unixS: number) => number} at
 * @property {(resource: Resource) => number} perSecond how fast x will advance; NaN if unknown
 * @property {(x: number) => string} describe
 * @property {Scene["ticks"]} ticks
 */

/** 1, 2 or 5 times a power of ten. @param {number} least */
function roundGrain(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {number} from @param {number} to @param {number} grain */
function multiples(from, to, grain) {
  const first = Math.ceil(from / grain);
  return Array.from({ length: Math.max(Math.floor(to / grain) - first + 1, 0) }, (_, index) => (first + index) * grain);
}

/** @param {string} unit @param {number} top @param {number} pixels @returns {Tick[]} */
export function valueTicks(unit, top, pixels) {
  const least = top / Math.max(pixels / 36, 2.5);
  const grain = unit === "bytes" ? Math.max(2 ** Math.ceil(Math.log2(least)), KIB) : roundGrain(least);
  return multiples(0, top, unit === "count" ? Math.max(grain, 1) : grain).map((v) => ({
    v,
    label: v ? amount(unit, v) : "0",
  }));
}

/** @param {number} span @param {number} pixels */
function leastGrain(span, pixels) {
  return (span * X_LABEL_PIXELS) / Math.max(pixels, X_LABEL_PIXELS);
}

/** @param {number} span @param {number} pixels */
function timeGrain(span, pixels) {
  const least = leastGrain(span, pixels);
  return TIME_GRAINS_S.find((seconds) => seconds >= least) ?? DAY_S * roundGrain(Math.max(least / DAY_S, 1));
}

/** Time since the start, in one unit. @type {Scene["ticks"]} */
export function elapsedTicks(from, to, pixels) {
  const grain = timeGrain(to - from, pixels);
  const [unit, name] =
    grain >= DAY_S ? [DAY_S, "d"] : grain >= 3600 ? [3600, "h"] : grain >= 60 ? [60, "min"] : [1, "s"];
  return multiples(from, to, grain).map((v) => ({ v, label: `${count(v / unit)} ${name}` }));
}

/** @param {Job} job @param {Series} series @returns {Axis} */
export function timeAxis(job, series) {
  const xs = column(series, "t");
  const start = job.started_unix_s;
  return {
    xs,
    now: Math.max(job.elapsed_s ?? 0, xs.at(-1) ?? 0),
    at: (unixS) => unixS - start,
    perSecond: () => 1,
    describe: (x) => clock(start + x),
    ticks(from, to, pixels) {
      const grain = timeGrain(to - from, pixels);
      // Ticks fall on round times of the reader's zone.
      const behind = 60 * new Date((start + from) * 1000).getTimezoneOffset();
      const shift = start - behind;
      return multiples(from + shift, to + shift, grain).map((local) => {
        const unixS = local + behind;
        // Noon has the right date even after the clocks have changed.
        const label = local % DAY_S === 0 ? day(unixS + DAY_S / 2) : timeOfDay(unixS).slice(0, grain < 60 ? 8 : 5);
        return { v: local - shift, label };
      });
    },
  };
}

/** @param {number} step @param {number} grain */
function stepLabel(step, grain) {
  if (step && grain >= 1e8) return `${step / 1e9}G`;
  return step && grain >= 1e5 ? `${step / 1e6}M` : count(step);
}

/** @type {Scene["ticks"]} */
export function stepTicks(from, to, pixels) {
  const grain = roundGrain(Math.max(leastGrain(to - from, pixels), 1));
  return multiples(from, to, grain).map((v) => ({ v, label: stepLabel(v, grain) }));
}

/** @param {Job} job @param {Series} series @returns {Axis} */
export function stepAxis(job, series) {
  const times = column(series, "t");
  let highest = 0;
  const xs = column(series, "step").map((step) => (highest = Math.max(highest, step || 0)));
  return {
    xs,
    now: Math.max(job.step ?? 0, highest),
    at: (unixS) => xs[bisect(times.length, (index) => times[index], unixS - job.started_unix_s)] ?? highest,
    perSecond: (resource) => (resource.eta_steps ?? NaN) / (resource.eta_s ?? NaN),
    describe: (x) => `Step ${count(Math.round(x))}`,
    ticks: stepTicks,
  };
}
