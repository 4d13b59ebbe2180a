// The overview's filter.

import { stateOf, wordFor } from "./widgets.js";

// A backslash keeps a quote from ending the quotes.
const WORDS = /(?:(user|name|label|outcome):)?((?:"(?:\\.|[^"\\])*"?|[^\s"])+)/g;
const QUOTED = /"((?:\\.|[^"\\])*)"?/g;

/** What to type for exactly this text. @param {string} field @param {string} text */
export function termFor(field, text) {
  return /[\s"]/.test(text) ? `${field}:"${text.replace(/["\\]/g, "\\$&")}"` : `${field}:${text}`;
}

/** @param {Brief} job @param {string | undefined} field @param {string} word */
function has(job, field, word) {
  const [name, user] = [job.name.toLowerCase(), (job.user ?? "").toLowerCase()];
  const labels = Object.entries(job.labels ?? {}).map(([key, value]) => `${key}=${value}`.toLowerCase());
  const outcome = [stateOf(job), wordFor(stateOf(job)).toLowerCase()];
  if (field === "user") return user === word;
  if (field === "name") return name.includes(word);
  if (field === "label") return labels.some((label) => label === word || label.startsWith(`${word}=`));
  if (field === "outcome") return outcome.includes(word);
  const isOutcome = job.state === "finished" && outcome[1].split(" ").some((part) => part.startsWith(word));
  return (
    isOutcome ||
    (word.length > 2 && job.id.startsWith(word)) ||
    [name, user, ...labels].some((text) => text.includes(word))
  );
}

/**
 * Every word must match. Its quotes may hold blanks together, or be a part of the text.
 * @param {string} query
 * @returns {(job: Brief) => boolean}
 */
export function matcher(query) {
  const words = [...query.toLowerCase().matchAll(WORDS)].map(([, field, typed]) => ({
    field,
    readings: [typed, typed.replace(QUOTED, (_, inside) => inside.replace(/\\(.)/g, "$1"))],
  }));
  return (job) => words.every(({ field, readings }) => readings.some((word) => has(job, field, word)));
}
