// What holds a job's memory: its largest sites over time, and all of them at the peak and at the end.

import { valueTicks } from "./axes.js";
import { shortLocation, viewFrame } from "./cause.js";
import { h } from "./dom.js";
import { clock, duration, KIB, known, size } from "./format.js";
import { card, percent, phrases, prose } from "./widgets.js";

const CHART_PIXELS = 170;
const TIME_MARKS = [0, 0.25, 0.5, 0.75, 1];
const MOST_SITES = 8;
/** @type {Record<string, string>} */
const WITHOUT_LINE = { freed_heap: "Freed, but kept by malloc", shared_memory: "Shared memory" };

/** @param {Job} job @param {Place} place */
export function viewLine(job, place) {
  const key = `${place.file}:${place.line}`;
  const text = job.source_lines?.[key];
  return h("span.place", null, h("code.dim", { title: key }, shortLocation(place)), " ", text && h("code", null, text));
}

/** @param {Site} site */
function nameOf({ kind, locations: [first], library, function: name }) {
  if (first) return shortLocation(first);
  return name ?? WITHOUT_LINE[kind] ?? `In ${library ?? "Python"}, outside your code`;
}

/** The colour that a site has in the chart. @param {Site} site @param {Site[]} charted */
function colourOf(site, charted) {
  const index = charted.findIndex(
    (other) =>
      other.kind === site.kind &&
      nameOf(other) === nameOf(site) &&
      other.locations[0]?.file === site.locations[0]?.file,
  );
  return index < 0 ? "remainder" : `c${index}`;
}

/** @param {SiteHistory} history */
function viewChart({ sites, rows }) {
  const times = rows.map(([t]) => Number(t));
  const [start, span] = [times[0], Math.max(Number(times.at(-1)) - times[0], 0.01)];
  const top = 1.05 * KIB * Math.max(...rows.map(([, total]) => Number(total)), 1);
  /** @param {number[]} kibs */
  const area = (kibs) => {
    const edge = kibs.map(
      (kib, row) => `${((100 * (times[row] - start)) / span).toFixed(2)},${(100 - (100 * KIB * kib) / top).toFixed(2)}`,
    );
    return `0,100 ${edge.join(" ")} 100,100`;
  };
  // Each layer reaches down to the axis, and the lower ones are drawn over it.
  const layers = sites.map((_, index) => {
    const kibs = rows.map((row) => row.slice(2, 3 + index).reduce((sum, kib) => Number(sum) + Number(kib), 0) ?? 0);
    return h("polygon", { class: `c${index}`, points: area(kibs) });
  });
  const label = `Memory over time, stacked by its largest sites: ${sites.map(nameOf).join(", ")}`;
  return h(
    "figure.layers",
    null,
    h(
      "div.field",
      null,
      valueTicks("bytes", top, CHART_PIXELS).map((tick) =>
        h("span.level", { style: { bottom: percent(tick.v / top) } }, tick.label),
      ),
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
        h("polygon.remainder", { points: area(rows.map(([, total]) => Number(total))) }),
        layers.toReversed(),
      ),
    ),
    h(
      "div.times",
      null,
      TIME_MARKS.map((share) => h("span", null, duration(start + share * span))),
    ),
    h(
      "figcaption",
      null,
      sites.map((site, index) => h("span.key", { class: `c${index}` }, nameOf(site))),
      h("span.key.remainder", null, "The rest"),
    ),
  );
}

/** @param {string} colour @param {number} bytes @param {number} total @param {Child} what @param {Child} [notes] */
function viewRow(colour, bytes, total, what, notes) {
  const share = h("span.portion", { "aria-hidden": "true" }, h("span", { style: { width: percent(bytes / total) } }));
  return h("li", { class: colour }, h("div", null, h("strong", null, size(bytes)), share), h("div", null, what, notes));
}

/** @param {Job} job @param {Site} site */
function viewNotes(job, { kind, locations: [first, ...callers], holder, library, processes, native_frames: frames }) {
  const notes = phrases(
    holder && prose(`held by ${holder}`),
    first && kind === "shared_memory" && "shared memory",
    first && library && `through ${library}`,
    known(processes) && processes > 1 && `in ${processes} processes`,
  );
  return [
    notes.length > 0 && h("small", null, notes),
    first && frames?.[0] && h("small", null, "in ", viewFrame(frames[0])),
    callers.map((place) => h("small", null, "called from ", viewLine(job, place))),
  ];
}

/** @param {Job} job @param {string} title @param {Breakdown} breakdown @param {Site[]} charted */
function viewBreakdown(job, title, breakdown, charted) {
  const { sites, total_bytes: total, unattributed_bytes: unattributed } = breakdown;
  const smaller = sites.slice(MOST_SITES);
  const earlier = breakdown.before_attach_bytes ?? 0;
  return h(
    "section.breakdown",
    { "aria-label": title },
    h("h3", null, `${title}: ${size(total)}`, " ", h("small", null, clock(breakdown.taken_unix_s))),
    h(
      "ul",
      null,
      sites.slice(0, MOST_SITES).map((site) => {
        const what = site.locations.length > 0 ? viewLine(job, site.locations[0]) : nameOf(site);
        return viewRow(colourOf(site, charted), site.bytes, total, what, viewNotes(job, site));
      }),
      smaller.length > 0 &&
        viewRow(
          "remainder",
          smaller.reduce((sum, site) => sum + site.bytes, 0),
          total,
          `Smaller sites (${smaller.length})`,
        ),
      earlier > 0 && viewRow("remainder", earlier, total, "From before the attach"),
      viewRow("remainder", unattributed - earlier, total, "Not attributed"),
    ),
  );
}

/** @param {Job} job @param {SiteHistory | null} history */
export function viewMemory(job, history) {
  const { top_at_peak: peak, top_at_end: end } = job;
  if (!peak?.sites.length && !end?.sites.length) return null;
  const charted = history?.sites ?? [];
  return card(
    "Memory by line",
    null,
    history && history.rows.length > 1 && viewChart(history),
    h(
      "div.breakdowns",
      null,
      peak && viewBreakdown(job, "At the peak", peak, charted),
      end && viewBreakdown(job, job.outcome ? "At the end" : "Last measured", end, charted),
    ),
  );
}
