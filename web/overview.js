// The first page: is anything leaking, and who holds the memory?

import { viewAlerts } from "./alerts.js";
import { viewCapacity } from "./capacity.js";
import { compareAddress, MOST_COMPARED } from "./compare.js";
import { h } from "./dom.js";
import { matcher } from "./filter.js";
import { count, several } from "./format.js";
import { viewHeadline } from "./headline.js";
import { byUrgency, viewFinished, viewRunning } from "./job-table.js";
import { recall, remember } from "./tab-storage.js";
import { card, icon, notice } from "./widgets.js";

/** How many of each list are shown until all are asked for. */
const FIRST = { alerts: 3, running: 50, finished: 10 };

/** @typedef {import("./job-table.js").Listing} Listing */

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
  query = recall("filter") ?? "";
  unfolded = new Set(recall("unfolded")?.split(" "));
  /** @type {string[]} */
  chosen = [];

  /** @param {() => void} redraw @param {Muting} mute */
  constructor(redraw, mute) {
    this.redraw = redraw;
    this.mute = mute;
  }

  /** @param {string} query */
  filter = (query) => {
    this.query = query;
    remember("filter", query);
    this.redraw();
  };

  /** @param {Brief} job */
  choose = ({ id }) => {
    const others = this.chosen.filter((each) => each !== id);
    this.chosen = others.length < this.chosen.length ? others : [...others, id].slice(-MOST_COMPARED);
    this.redraw();
  };

  viewChosen() {
    const { chosen } = this;
    const onclick = () => {
      this.chosen = [];
      this.redraw();
    };
    const next =
      chosen.length > 1
        ? h("a", { href: compareAddress(chosen) }, `Compare ${chosen.length} jobs`)
        : "Choose another job to compare";
    return chosen.length > 0 && h("div.card.chosen", null, next, h("button.small", { onclick }, "Clear"));
  }

  /** @param {keyof typeof FIRST} list */
  most(list) {
    return this.unfolded.has(list) ? Infinity : FIRST[list];
  }

  /** @param {keyof typeof FIRST} list @param {number} length */
  viewMore(list, length) {
    const onclick = () => {
      if (!this.unfolded.delete(list)) this.unfolded.add(list);
      remember("unfolded", [...this.unfolded].join(" "));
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
      placeholder: "Filter by name, user, label or outcome",
      "aria-label": "Filter by name, user, label or outcome",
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

  /** @param {"running" | "finished"} list @param {Brief[]} all @param {Listing} listing @param {Child} tool @param {Child} [footer] */
  viewList(list, all, listing, tool, footer) {
    const jobs = all.filter(matcher(this.query));
    const viewTable = list === "running" ? viewRunning : viewFinished;
    return card(
      list === "running" ? "Running jobs" : "Finished jobs",
      [h("span.count", null, jobs.length < all.length && `${count(jobs.length)} of `, count(all.length)), tool],
      jobs.length
        ? viewTable(jobs.slice(0, this.most(list)), listing)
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
    const namesakes = new Map();
    for (const { name } of overview.jobs) namesakes.set(name, namesakes.has(name));
    /** @type {Listing} */
    const listing = {
      filter: this.filter,
      choose: this.choose,
      chosen: this.chosen,
      hasNamesake: (job) => namesakes.get(job.name),
    };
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
      overview.jobs.length
        ? viewHeadline(overview, running, finished)
        : [h("h1.unseen", null, "Overview"), viewStart()],
      overview.alerts.length > 0 && this.viewAlerts(overview),
      viewCapacity(overview.machine, running),
      running.length > 0 && this.viewList("running", running, listing, this.viewFilter()),
      finished.length > 0 &&
        this.viewList("finished", finished, listing, !running.length && this.viewFilter(), omitted),
      this.viewChosen(),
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
