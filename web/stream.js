// Keeps the overview coming. EventSource cannot send a token, so the events are read from a fetch.

import { call, explain, hasToken, Refusal, setToken } from "./api.js";

// The daemon sends something every 10 s. A dead tunnel sends nothing, and does not close either.
const SILENCE_MS = 25_000;
const RETRY_MS = [250, 1000, 2000, 4000];
// A browser has six connections to a host, which tabs in the background must not use up.
const HIDDEN_MS = 15_000;

/**
 * @typedef {object} Listener
 * @property {(overview: Overview) => void} overview
 * @property {(message: string) => void} lost It keeps trying.
 * @property {(message: string) => void} expired The token has been dropped; it goes on without one.
 * @property {(message: string) => void} locked Nothing is shown without a token; it has given up.
 */

/** @param {Response} response @param {() => void} heard */
async function* readOverviews(response, heard) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  /** @type {Map<string, Brief>} */
  const jobs = new Map();
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    heard();
    const blocks = (pending + part.value).split(/\r?\n\r?\n/);
    pending = blocks.pop() ?? "";
    let newest = null;
    for (const block of blocks.filter((each) => /(^|\n)event: ?overview\r?(\n|$)/.test(each))) {
      const data = block.split("\n").filter((line) => line.startsWith("data:"));
      newest = JSON.parse(data.map((line) => line.slice(5)).join("\n"));
      for (const id of newest.gone) jobs.delete(id);
      for (const job of newest.jobs) jobs.set(job.id, job);
    }
    // Of a backlog, only the newest is drawn.
    if (newest) yield /** @type {Overview} */ ({ ...newest, jobs: [...jobs.values()] });
  }
}

/** Waits, but not beyond the moment when the tab is looked at again. @param {number} milliseconds */
function rest(milliseconds) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve(null);
    };
    const timer = setTimeout(wake, milliseconds);
    document.addEventListener("visibilitychange", wake);
  });
}

/** @param {Listener} listener @param {AbortSignal} stop */
export async function follow(listener, stop) {
  let failures = 0;
  while (!stop.aborted) {
    const attempt = new AbortController();
    const hangUp = () => attempt.abort();
    let watchdog = setTimeout(hangUp, SILENCE_MS);
    const heard = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(hangUp, SILENCE_MS);
    };
    stop.addEventListener("abort", hangUp);
    try {
      const response = await call("GET", "events?overview=changes", { signal: attempt.signal });
      for await (const overview of readOverviews(response, heard)) {
        if (stop.aborted) return;
        failures = 0;
        listener.overview(overview);
        if (document.hidden) break;
      }
      // A stream also ends when its token does, so one end is no loss yet.
      if (failures > 0) listener.lost("the daemon closed the connection");
    } catch (error) {
      if (stop.aborted) return;
      if (!(error instanceof Refusal) || error.status !== 401) {
        listener.lost(explain(error));
      } else if (hasToken()) {
        setToken(null);
        listener.expired(error.message);
        continue;
      } else {
        return listener.locked(error.message);
      }
    } finally {
      clearTimeout(watchdog);
      stop.removeEventListener("abort", hangUp);
      hangUp();
    }
    await rest(document.hidden ? HIDDEN_MS : RETRY_MS[Math.min(failures, RETRY_MS.length - 1)]);
    failures++;
  }
}
