// A job's samples: reading them, and what follows from them.

import { KIB, known } from "./format.js";

/** @param {string} csv @returns {Series} */
export function parseSeries(csv) {
  const [header, ...rows] = csv
    .trim()
    .split("\n")
    .map((line) => line.split(","));
  return new Map(
    header.map((name, index) => {
      const unit = name.endsWith("_kb") ? KIB : 1;
      return [name, rows.map((cells) => parseFloat(cells[index]) * unit)];
    }),
  );
}

/** @param {Series} series @param {string} name */
export function column(series, name) {
  return series.get(name) ?? (series.get("t") ?? []).map(() => NaN);
}

/** Adds the rows of `more` that are new. A column that is new is unknown before. @param {Series} series @param {Series} more */
export function extendSeries(series, more) {
  const last = column(series, "t").at(-1) ?? -Infinity;
  const first = column(more, "t").findIndex((t) => t > last);
  if (first < 0) return series;
  const names = new Set([...series.keys(), ...more.keys()]);
  return new Map([...names].map((name) => [name, column(series, name).concat(column(more, name).slice(first))]));
}

/** The first index whose value is at least x, or the length. @param {number} length @param {(index: number) => number} valueAt @param {number} x */
export function bisect(length, valueAt, x) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (valueAt(middle) < x) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Seconds of the job's own running time for each step, from one change of the count to the next. @param {Series} series */
export function stepTimes(series) {
  const [times, held, steps] = ["t", "held_s", "step"].map((name) => column(series, name));
  const values = times.map(() => NaN);
  /** @param {number} index */
  const ran = (index) => times[index] - (held[index] || 0);
  // The time before the first step is start-up.
  let from = -1;
  steps.forEach((step, index) => {
    if (!(step > 0) || step === steps[from]) return;
    if (step > steps[from]) {
      // The count comes in bursts, which over a short stretch would look like an uneven pace.
      if (ran(index) - ran(from) < 2) return;
      values.fill((ran(index) - ran(from)) / (step - steps[from]), from + 1, index + 1);
    }
    from = index;
  });
  return values;
}

/** Cores in use. @param {Series} series */
export function cpuUse(series) {
  const [times, spent] = [column(series, "t"), column(series, "cpu_s")];
  const values = times.map(() => NaN);
  let from = 0;
  times.forEach((t, index) => {
    if (t - times[from] < 2) return;
    // The total falls when a process leaves, and what was used meanwhile is then unknown.
    if (spent[index] >= spent[from]) values.fill((spent[index] - spent[from]) / (t - times[from]), from + 1, index + 1);
    from = index;
  });
  return values;
}

/**
 * Rows of x and each line's value, for dygraphs. Samples that share an x, as within one step, give their highest.
 * @param {number[]} xs
 * @param {Line[]} lines
 */
export function toRows(xs, lines) {
  /** @type {Figure[][]} */
  const rows = [];
  xs.forEach((x, index) => {
    if (Number.isNaN(x)) return;
    if (rows.at(-1)?.[0] !== x) rows.push([x, ...lines.map(() => null)]);
    const row = rows[rows.length - 1];
    lines.forEach(({ values }, place) => {
      if (values[index] >= (row[place + 1] ?? 0)) row[place + 1] = values[index];
    });
  });
  return rows;
}

/** @param {Figure[][]} rows @param {number} x */
export function rowFrom(rows, x) {
  return bisect(rows.length, (index) => Number(rows[index][0]), x);
}

/**
 * The rows in a range and one on either side. Each of so many stretches keeps its lowest and highest, and a gap.
 * @param {Figure[][]} rows
 * @param {Range2} range
 * @param {number} stretches
 */
export function thinRows(rows, [from, to], stretches) {
  const shown = rows.slice(Math.max(rowFrom(rows, from) - 1, 0), rowFrom(rows, to) + 1);
  /** @param {Figure[]} row */
  const stretchOf = (row) => Math.floor((Number(row[0]) * stretches) / (to - from));
  /** @type {Figure[][]} */
  const kept = [];
  for (let first = 0, next = 0; first < shown.length; first = next) {
    while (next < shown.length && stretchOf(shown[next]) === stretchOf(shown[first])) next++;
    const stretch = shown.slice(first, next);
    const picks = new Set([shown[0], shown.at(-1), stretch.find((row) => row[1] === null)]);
    for (let place = 1; place < shown[first].length; place++) {
      const values = stretch.map((row) => row[place]).filter(known);
      for (const extreme of [Math.min(...values), Math.max(...values)])
        picks.add(stretch.find((row) => row[place] === extreme));
    }
    kept.push(...stretch.filter((row) => picks.has(row)));
  }
  return kept;
}
