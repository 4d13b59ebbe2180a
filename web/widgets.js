// Small parts that several pages share. Each tone has a word and a shape beside its colour.

import { h } from "./dom.js";
import { capital, known } from "./format.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const BELL = "M3 11.5h10l-1.2-1.8V6.3a3.8 3.8 0 0 0-7.6 0v3.4zM6.7 13.8h2.6";

/** @type {Record<string, string>} */
const ICONS = {
  bell: BELL,
  bolt: "M9 1.5 3 9h4.5L7 14.5 13 7H8.5z",
  check: "m3 8.5 3.2 3.2L13 4.8",
  code: "M5.5 4 1.8 8l3.7 4M10.5 4l3.7 4-3.7 4",
  cross: "m4 4 8 8M12 4l-8 8",
  dot: "M8 5.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5z",
  download: "M3 13.5h10M8 2v8M4.5 6.5 8 10l3.5-3.5",
  drop: "M8 1.8C6 4.6 3.5 7 3.5 9.7a4.5 4.5 0 0 0 9 0C12.5 7 10 4.6 8 1.8z",
  gauge: "M2.6 12.5a6.2 6.2 0 1 1 10.8 0M8 9.5 5 6.5",
  info: `${RING}M8 7.5V11M8 5v.1`,
  left: "M10 3 5 8l5 5",
  lock: "M3.5 7h9v7h-9zM5.5 7V4.7a2.5 2.5 0 0 1 5 0V7",
  minus: "M3.5 8h9",
  moon: "M13.5 9.5a5.8 5.8 0 0 1-7-7 5.8 5.8 0 1 0 7 7z",
  muted: `${BELL}M2 2l12 12`,
  pause: "M5.5 3v10M10.5 3v10",
  play: "M4.5 2.8v10.4L13 8z",
  plus: "M3.5 8h9M8 3.5v9",
  raise: "M3 2.5h10M8 14V6M4.5 9.5 8 6l3.5 3.5",
  right: "m6 3 5 5-5 5",
  rising: "m2 12 4-4 2.5 2.5L14 5M10.5 4.5H14.5V8.5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5 14 14",
  stop: "M3.5 3.5h9v9h-9z",
  sun: "M8 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM8 1v1M8 14v1M1 8h1M14 8h1M3 3l.8.8M12.2 12.2l.8.8M3 13l.8-.8M12.2 3.8 13 3",
  wait: `${RING}M8 4.5V8l2.3 1.5`,
  warning: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.1",
};

/** @param {string} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));
}

/** Verdicts, states, outcomes and alert levels: their word, tone and icon. @type {Record<string, [string, string, string]>} */
const LOOKS = {
  starting: ["Starting", "quiet", "wait"],
  none: ["Too short", "quiet", "minus"],
  steady: ["Steady", "good", "check"],
  growing: ["Growing", "warn", "rising"],
  leak: ["Leak", "bad", "drop"],
  runaway: ["Runaway", "dire", "bolt"],
  at_limit: ["At its limit", "bad", "warning"],
  running: ["Running", "quiet", "play"],
  throttled: ["Throttled", "held", "gauge"],
  paused: ["Paused", "held", "pause"],
  ending: ["Ending", "bad", "stop"],
  success: ["Succeeded", "good", "check"],
  failure: ["Failed", "warn", "cross"],
  signal: ["Killed", "bad", "cross"],
  out_of_memory: ["Out of memory", "dire", "warning"],
  ended: ["Ended", "held", "stop"],
  unknown: ["End unknown", "quiet", "info"],
  info: ["Info", "quiet", "info"],
  warning: ["Warning", "warn", "bell"],
  urgent: ["Urgent", "bad", "warning"],
  critical: ["Critical", "dire", "bolt"],
};

/** @param {string} value */
function lookOf(value) {
  return LOOKS[value] ?? [capital(value ?? "unknown"), "quiet", "dot"];
}

/** @param {string} value */
export function wordFor(value) {
  return lookOf(value)[0];
}

/** @param {string} value */
export function tone(value) {
  return lookOf(value)[1];
}

/** @param {string} value */
export function badge(value) {
  const [word, colour, shape] = lookOf(value);
  return h("span.badge", { class: colour }, icon(shape), word);
}

/** A job that ended while it was starting never had one. @param {JobBase} job */
export function verdictOf({ state, verdict }) {
  return state === "finished" && verdict === "starting" ? "none" : verdict;
}

/** @param {Job} job */
export function isAtLimit({ resources }) {
  return resources.some(({ unit, used, limit }) => unit === "bytes" && known(used) && known(limit) && used >= limit);
}

/** @param {JobBase} job */
export function stateOf({ state, outcome }) {
  return state === "finished" ? (outcome?.kind ?? "unknown") : state;
}

/** The daemon's messages put code between backticks. @param {string} text */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", null, part) : part));
}

/** Short facts in a row, which wraps only between them. @param {Child[]} facts */
export function phrases(...facts) {
  return facts
    .filter(Boolean)
    .map((fact, index, all) => [index > 0 && " ", h("span.phrase", null, fact, index < all.length - 1 && " ·")]);
}

/** @param {number} ratio */
export function percent(ratio) {
  return `${(100 * Math.min(Math.max(ratio, 0), 1)).toFixed(2)}%`;
}

/** @param {Figure} used @param {Figure} most */
export function meter(used, most) {
  if (!known(used) || !most) return null;
  const fill = h("span", { style: { width: percent(used / most) } });
  return h("span.meter", { class: used >= 0.9 * most && "full", "aria-hidden": "true" }, fill);
}

/** @param {number[]} heights from 0 to 100 @param {string} verdict */
export function sparkline(heights, verdict) {
  if (heights.length < 2) return null;
  const points = heights.map((height, index) => `${((100 * index) / (heights.length - 1)).toFixed(1)},${100 - height}`);
  return h(
    "svg.spark",
    { class: tone(verdict), viewBox: "0 -6 100 106", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("polygon", { points: `0,100 ${points.join(" ")} 100,100` }),
    h("polyline", { points: points.join(" ") }),
  );
}

/** @param {string} id */
export function jobAddress(id) {
  return `#/jobs/${encodeURIComponent(id)}`;
}

/** @param {string} title @param {Child} aside @param {Child[]} body */
export function card(title, aside, ...body) {
  const header = h("header", null, h("h2", null, title), aside);
  return h("section.card", { key: title, "aria-label": title }, header, body);
}

/** @param {string[]} titles each may end in ".class" @param {Child} rows */
export function table(titles, rows) {
  const heads = titles
    .map((title) => title.split("."))
    .map(([text, kind]) => h("th", { scope: "col", class: kind }, text));
  return h("table", null, h("thead", null, h("tr", null, heads)), h("tbody", null, rows));
}

/** @param {string} key @param {string} colour @param {string} shape @param {Child[]} text */
export function banner(key, colour, shape, ...text) {
  const role = colour === "bad" ? "alert" : "status";
  return h("div.banner", { key, class: colour, role }, icon(shape), h("p", null, text));
}

/** A page, or a part of one, with nothing to show but why. @param {string} shape @param {string} title @param {Child[]} body */
export function notice(shape, title, ...body) {
  return h("section.card.notice", { key: title }, icon(shape), h("h2", null, title), body);
}
