// The first page: is anything leaking, and who holds the memory?

import { viewAlerts } from "./alerts.js";
import { viewCapacity } from "./capacity.js";
import { h } from "./dom.js";
import { count, duration, known, several } from "./format.js";
import { byUrgency, matcher, viewFinished, viewRunning } from "./job-table.js";
import { card, icon, jobAddress, notice, phrases } from "./widgets.js";

/** How many of each list are shown until all are asked for. */
const FIRST = { alerts: 3, running: 50, finished: 10 };

/** @param {Brief[]} running by urgency */
function viewHeadline(running) {
  const leaking = running.filter((job) => job.verdict === "leak" || job.verdict === "runaway");
  const [first] = leaking
    .filter((job) => known(job.eta_s) && job.state !== "paused")
    .sort((a, b) => Number(a.eta_s) - Number(b.eta_s));
  /** @param {string} word */
  const tally = (word) => {
    const number = running.filter((job) => job.verdict === word || job.state === word).length;
    return number > 0 && `${count(number)} ${word}`;
  };
  const facts = [
    first &&
      h(
        "a",
        { href: jobAddress(first.id) },
        h("bdi", null, first.name),
        ` has about ${duration(first.eta_s)} left`,
        first.location && ["; see ", h("code", null, first.location)],
      ),
    `${several(running.length, "job")} watched`,
    ...["growing", "throttled", "paused", "ending"].map(tally),
  ];
  return h(
    "div.headline",
    { class: leaking.length ? "bad" : "good" },
    h("span.emblem", null, icon(leaking.length ? "drop" : "check")),
    h(
      "h1",
      { "aria-live": "polite" },
      leaking.length ? `${several(leaking.length, "job is", "jobs are")} leaking` : "No leak found",
    ),
    h("p", null, phrases(...facts)),
  );
}

function viewStart() {
  return notice(
    "play",
    "No job is being watched",
    h("p", null, "Put leakbrake in front of any command, and it shows up here."),
    h("pre", null, "leakbrake run --limit 16G -- python train.py"),
    h("p", null, "Or watch one that is already running:"),
    h("pre", null, "leakbrake watch --limit 16G PID"),
  );
}

export class OverviewPage {
  query = "";
  /** @type {Set<keyof typeof FIRST>} */
  unfolded = new Set();

  /** @param {() => void} redraw @param {(alert: Alert) => void} mute */
  constructor(redraw, mute) {
    this.redraw = redraw;
    this.mute = mute;
  }

  /** @param {string} query */
  filter = (query) => {
    this.query = query;
    this.redraw();
  };

  /** @param {keyof typeof FIRST} list */
  most(list) {
    return this.unfolded.has(list) ? Infinity : FIRST[list];
  }

  /** @param {keyof typeof FIRST} list @param {number} length */
  viewMore(list, length) {
    const onclick = () => {
      if (!this.unfolded.delete(list)) this.unfolded.add(list);
      this.redraw();
    };
    const text = this.unfolded.has(list) ? `Show the first ${FIRST[list]}` : `Show all ${count(length)}`;
    return length > FIRST[list] && h("button.more", { onclick }, text);
  }

  viewFilter() {
    const input = h("input", {
      id: "filter",
      type: "search",
      value: this.query,
      placeholder: "Filter by name, user or label",
      "aria-label": "Filter by name, user or label",
      "aria-keyshortcuts": "/",
      autocomplete: "off",
      spellcheck: "false",
      oninput: (/** @type {{target: HTMLInputElement}} */ event) => this.filter(event.target.value),
    });
    return h(
      "div.filter",
      { role: "search" },
      icon("search"),
      input,
      !this.query && h("kbd", { "aria-hidden": "true" }, "/"),
    );
  }

  /** @param {Overview} overview */
  viewAlerts({ alerts, jobs, caller }) {
    const mine = new Set(jobs.filter((job) => job.mine).map((job) => job.id));
    /** @param {Alert} alert */
    const mayMute = (alert) => (alert.job_id ? mine.has(alert.job_id) : caller?.uid === 0);
    return card(
      "Open alerts",
      h("span.count", null, alerts.length),
      viewAlerts(alerts, { mute: this.mute, mayMute, most: this.most("alerts") }),
      this.viewMore("alerts", alerts.length),
    );
  }

  /** @param {"running" | "finished"} list @param {Brief[]} all @param {Child} tool @param {Child} [footer] */
  viewList(list, all, tool, footer) {
    const jobs = all.filter(matcher(this.query));
    const viewTable = list === "running" ? viewRunning : viewFinished;
    return card(
      list === "running" ? "Running jobs" : "Finished jobs",
      [h("span.count", null, jobs.length < all.length && `${count(jobs.length)} of `, count(all.length)), tool],
      jobs.length
        ? viewTable(jobs.slice(0, this.most(list)), this.filter)
        : h("p.note", null, `No ${list} job matches the filter.`),
      this.viewMore(list, jobs.length),
      footer,
    );
  }

  /** @param {Overview} overview */
  view(overview) {
    const running = overview.jobs.filter((job) => job.state !== "finished").sort(byUrgency);
    const finished = overview.jobs.filter((job) => job.state === "finished");
    finished.sort((a, b) => Number(b.finished_unix_s) - Number(a.finished_unix_s));
    const omitted =
      overview.finished_omitted > 0 &&
      h(
        "p.note",
        null,
        `${several(overview.finished_omitted, "older job")}: see `,
        h("code", null, "leakbrake list --all"),
      );
    return h(
      "div.page",
      { key: "overview" },
      running.length ? viewHeadline(running) : [h("h1.unseen", null, "Overview"), viewStart()],
      overview.alerts.length > 0 && this.viewAlerts(overview),
      viewCapacity(overview.machine, running),
      running.length > 0 && this.viewList("running", running, this.viewFilter()),
      finished.length > 0 && this.viewList("finished", finished, !running.length && this.viewFilter(), omitted),
      !overview.caller &&
        h(
          "p.footnote",
          null,
          "This is the read-only summary. For causes and controls, open the link from ",
          h("code", null, "leakbrake dashboard"),
          ".",
        ),
    );
  }
}
