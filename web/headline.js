// The top of the overview: the one thing that most needs attention.

import { h } from "./dom.js";
import { count, duration, ending, known, several } from "./format.js";
import { icon, jobAddress, phrases } from "./widgets.js";

const RECENT_S = 86400;

/** @param {Brief} job */
function hasDied({ outcome, ended_by: by }) {
  return outcome?.kind === "ended"
    ? by !== "request"
    : ["out_of_memory", "signal", "failure"].includes(outcome?.kind ?? "");
}

/** @param {Brief} job @param {string} text */
function link(job, text) {
  return h(
    "a",
    { href: jobAddress(job.id) },
    h("bdi", null, job.name),
    ` ${text}`,
    job.location && ["; see ", h("code", null, job.location)],
  );
}

/** Of those that will really run out. @param {Brief[]} leaking */
function mostUrgent(leaking) {
  const [first] = leaking
    .filter((job) => known(job.eta_s) && job.eta_s >= 1 && job.state !== "paused" && !job.dry_run && !job.at_limit)
    .sort((a, b) => Number(a.eta_s) - Number(b.eta_s));
  return first && link(first, `has about ${duration(first.eta_s)} left`);
}

/** @param {Overview} overview @param {Brief[]} running @param {Brief[]} finished the latest first */
export function viewHeadline({ machine, caller, alerts }, running, finished) {
  const leaking = running.filter((job) => job.verdict === "leak" || job.verdict === "runaway");
  const full = running.filter((job) => job.at_limit);
  const dead = finished.filter(
    (job) => hasDied(job) && (job.mine || !caller) && Number(job.finished_unix_s) > machine.now_unix_s - RECENT_S,
  );
  const atLimit = `${several(full.length, "job is at its", "jobs are at their")} limit`;
  const died = `${several(dead.length, "job")} did not finish in the last day`;
  /** @type {[unknown, string, string, string][]} */
  const choices = [
    [leaking.length, "bad", "drop", `${several(leaking.length, "job is", "jobs are")} leaking`],
    [alerts.some((alert) => !alert.job_id), "bad", "warning", "The machine is out of memory"],
    [full.length, "bad", "warning", atLimit],
    [dead.length, "warn", "cross", died],
    [running.length, "good", "check", "No leak found"],
  ];
  const [, look, shape, title] = choices.find(([applies]) => applies) ?? [true, "quiet", "check", "No job is running"];
  /** @param {string} word */
  const tally = (word) => {
    const number = running.filter((job) => job.verdict === word || job.state === word).length;
    return number > 0 && `${count(number)} ${word}`;
  };
  const facts = [
    mostUrgent(leaking),
    full.length > 0 && link(full[0], "has reached its limit"),
    dead[0]?.outcome && link(dead[0], ending(dead[0], dead[0].outcome)),
    running.length > 0 && `${several(running.length, "job")} watched`,
    ...["growing", "throttled", "paused", "ending"].map(tally),
  ];
  return h(
    "div.headline",
    { class: look },
    h("span.emblem", null, icon(shape)),
    h("h1", { "aria-live": "polite" }, title),
    h("p", null, phrases(...facts)),
  );
}
