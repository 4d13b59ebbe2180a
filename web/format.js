// Figures and text, in the same words as the command line.

export const KIB = 1024;
export const MIB = KIB * KIB;
const GIB = KIB * MIB;

const UNSEEN = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\u2060\ufeff]/gu;
/** @type {Record<string, string>} */
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Spells out the characters that would hide or reorder what is around them. @param {string} text */
export function visible(text) {
  return text.replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return ESCAPES[character] ?? (code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`);
  });
}

/** @param {Figure | undefined} value @returns {value is number} */
export function known(value) {
  return Number.isFinite(value);
}

/** @param {Figure | undefined} bytes */
export function size(bytes) {
  if (!known(bytes)) return "unknown";
  const names = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1023.5 && unit + 1 < names.length; unit++) bytes /= KIB;
  const scale = Math.abs(bytes) >= 100 ? 1 : unit >= 3 && Math.abs(bytes) < 10 ? 100 : 10;
  return `${Math.round(bytes * scale) / scale} ${names[unit]}`;
}

/** @param {Figure | undefined} seconds */
export function duration(seconds) {
  if (!known(seconds)) return "unknown";
  const minutes = Math.round(seconds / 60);
  if (seconds < 9.95) return `${Math.max(Math.round(seconds * 10) / 10, 0)} s`;
  if (seconds < 119.5) return `${Math.round(seconds)} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes >= 48 * 60) return `${Math.round(minutes / 1440)} days`;
  return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
}

/** In one unit. @param {number} low @param {number} high */
export function durationRange(low, high) {
  /** @type {[number, string, number][]} */
  const units = [
    [1, "s", 119.5],
    [60, "min", 7200],
    [3600, "h", 48 * 3600],
    [86400, "days", Infinity],
  ];
  const [unit, name] = units.find(([, , most], index) => high < most || low < units[index + 1][0] / 2) ?? units[0];
  const scale = unit >= 3600 && high < 10 * unit ? 10 : 1;
  return `${[low, high].map((seconds) => Math.round((seconds / unit) * scale) / scale).join(" to ")} ${name}`;
}

/** @param {number} value */
export function count(value) {
  return Math.abs(value) < 100
    ? String(Number(value.toPrecision(3)))
    : value.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** @param {number} number @param {string} noun @param {string} [plural] */
export function several(number, noun, plural = `${noun}s`) {
  return `${count(number)} ${number === 1 ? noun : plural}`;
}

/** @param {string} unit bytes, seconds, or anything else for a plain number @param {Figure | undefined} value */
export function amount(unit, value) {
  if (!known(value) || unit === "bytes") return size(value);
  if (unit === "cores") return count(Math.round(100 * value) / 100);
  if (unit !== "seconds") return count(value);
  return value >= 120 ? duration(value) : value >= 1 || value === 0 ? `${count(value)} s` : `${count(value * 1000)} ms`;
}

/** @param {string | undefined} kind */
export function unitOf(kind) {
  return kind === "descriptors" || kind === "processes" ? "count" : "bytes";
}

/** @param {string | undefined} kind @param {number} perSecond */
export function rate(kind, perSecond) {
  const unit = unitOf(kind);
  const fast = perSecond >= (unit === "bytes" ? 10 * MIB : 1);
  return fast ? `${amount(unit, perSecond)}/s` : `${amount(unit, perSecond * 3600)}/h`;
}

/** @param {string | undefined} kind @param {string | null | undefined} device */
export function resourceName(kind = "memory", device = null) {
  if (kind === "gpu") return `GPU ${device}`;
  if (kind === "gpu_allocated") return `Tensors on GPU ${device}`;
  return { memory: "Host memory", descriptors: "Open descriptors", processes: "Processes" }[kind] ?? kind;
}

const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/** @param {number} unixS */
export function day(unixS) {
  const date = new Date(unixS * 1000);
  return `${date.getDate()} ${MONTHS[date.getMonth()]}`;
}

/** @param {number} unixS */
export function timeOfDay(unixS) {
  return new Date(unixS * 1000).toTimeString().slice(0, 8);
}

/** The time in the reader's zone, with the day unless it is today. @param {number} unixS */
export function clock(unixS) {
  const today = new Date(unixS * 1000).toDateString() === new Date().toDateString();
  return today ? timeOfDay(unixS) : `${day(unixS)} ${timeOfDay(unixS)}`;
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} text */
export function sentence(text) {
  return capital(text) + (/[.!?]$/.test(text) ? "" : ".");
}

/** Continues the name of a finished job, with the date. @param {JobBase} job @param {Outcome} outcome */
export function ending(job, { headline, at_unix_s: at }) {
  const year = new Date(at * 1000).getFullYear();
  return `${headline} on ${day(at)} ${year} at ${timeOfDay(at).slice(0, 5)}, after ${duration(at - job.started_unix_s)}`;
}

/** A round limit about a quarter above this, as an option takes it. @param {number} bytes */
export function suggestLimit(bytes) {
  const wanted = Math.max(1.25 * bytes, 64 * MIB);
  const grain = 2 ** (Math.floor(Math.log2(wanted)) - 2);
  const limit = Math.ceil(wanted / grain) * grain;
  return limit >= GIB ? `${limit / GIB}G` : `${limit / MIB}M`;
}

/** @param {string[]} words */
export function commandLine(words) {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}
