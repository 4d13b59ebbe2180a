// Keeps one job's page up to date.

import { call, explain, Refusal } from "./api.js";
import { Charts } from "./charts.js";
import { Controls } from "./controls.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { viewJob } from "./job.js";
import { column, extendSeries, parseSeries } from "./series.js";
import { icon, notice, prose } from "./widgets.js";

// Only new samples are fetched, until there are so many that the daemon's thinned table is the better one.
const MOST_ROWS = 3000;

export class LiveJob {
  /** @type {Job | null} */
  job = null;
  /** @type {Series} */
  series = new Map();
  /** @type {SiteHistory | null} */
  sites = null;
  /** The times of the breakdowns when the sites were fetched. */
  sitesOf = "";
  refusal = "";
  seriesRefusal = "";
  /** The series was fetched after the job had finished. */
  complete = false;
  fetching = false;
  /** Counts what makes an answer that is on its way out of date. */
  epoch = 0;

  /** @param {string} id or a name @param {() => void} redraw @param {Muting} mute */
  constructor(id, redraw, mute) {
    this.id = id;
    this.redraw = redraw;
    this.mute = mute;
    this.charts = new Charts(redraw);
    this.controls = new Controls(redraw, (job) => {
      this.epoch++;
      this.job = job;
    });
  }

  get title() {
    return this.job?.name;
  }

  /** @param {string} path @param {boolean} afresh */
  async fetchSeries(path, afresh) {
    const times = column(this.series, "t");
    const whole = afresh || times.length === 0 || times.length > MOST_ROWS;
    if (!whole && this.complete) return this.series;
    const finished = this.job?.state === "finished";
    try {
      const reply = await call("GET", `${path}/series${whole ? "" : `?from_s=${times.at(-1)}`}`);
      const fetched = parseSeries(await reply.text());
      Object.assign(this, { seriesRefusal: "", complete: finished });
      return whole ? fetched : extendSeries(this.series, fetched);
    } catch (error) {
      this.seriesRefusal = explain(error);
      return this.series;
    }
  }

  /** Only when the job has been measured again. @param {string} path @param {Job} job */
  async fetchSites(path, job) {
    const times = `${job.top_at_peak?.taken_unix_s} ${job.top_at_end?.taken_unix_s}`;
    if (!job.top_at_peak || times === this.sitesOf) return;
    this.sites = await call("GET", `${path}/sites`).then((reply) => reply.json());
    this.sitesOf = times;
  }

  async refresh({ afresh = false } = {}) {
    if (this.fetching) return;
    this.fetching = true;
    const { epoch } = this;
    // A name may come to mean another job.
    const path = `jobs/${encodeURIComponent(this.job?.id ?? this.id)}`;
    try {
      const [job, series] = await Promise.all([
        call("GET", path).then((reply) => reply.json()),
        this.fetchSeries(path, afresh),
      ]);
      if (epoch === this.epoch) Object.assign(this, { job, series, refusal: "" });
      await this.fetchSites(path, job);
    } catch (error) {
      // The stream reports a lost connection or token.
      if (error instanceof Refusal && error.status !== 401 && (error.status < 500 || !this.job))
        Object.assign(this, { job: null, series: new Map(), refusal: error.message });
    }
    this.fetching = false;
    this.redraw();
  }

  forget() {
    this.epoch++;
    this.job = null;
    this.complete = false;
    this.controls.dialog = null;
  }

  /** @param {Overview} overview */
  viewBody(overview) {
    const { job, series, controls } = this;
    if (!job)
      return this.refusal
        ? notice("search", "This job cannot be shown", h("p", null, prose(sentence(this.refusal))))
        : h("p.waiting", null, "Loading…");
    const mine = Boolean(overview.caller && job.events);
    const unsampled = this.seriesRefusal && series.size === 0;
    const alerts = job.alerts ?? overview.alerts.filter((alert) => alert.job_id === job.id);
    return [
      viewJob(
        { ...job, alerts },
        {
          charts: unsampled
            ? { first: notice("info", "No samples", h("p", null, sentence(this.seriesRefusal))), others: null }
            : this.charts.view(job, series),
          sites: this.sites,
          linked: true,
          controls: mine && controls.view(job),
          problem: controls.viewProblem(),
          wasAsked: controls.hasAsked,
          mute: mine ? this.mute : undefined,
        },
      ),
      !mine &&
        h(
          "p.footnote",
          null,
          "This is the read-only summary. The job's owner gets its cause, events and controls with the link from ",
          h("code", null, `leakbrake dashboard ${job.id}`),
          ".",
        ),
    ];
  }

  /** @param {Overview} overview */
  view(overview) {
    return h(
      "div.page",
      { key: `job ${this.id}` },
      h("a.back", { href: "#/" }, icon("left"), "All jobs"),
      this.viewBody(overview),
    );
  }

  drawCharts() {
    this.charts.draw();
  }

  close() {
    this.epoch++;
    this.charts.close();
  }
}
