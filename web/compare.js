// Several jobs in one chart, by time or by step.

import { call, explain, Refusal } from "./api.js";
import { elapsedTicks, stepTicks } from "./axes.js";
import { Chart } from "./chart.js";
import { h } from "./dom.js";
import { clock, count, duration, known, sentence, size } from "./format.js";
import { hasSteps } from "./plots.js";
import { bisect, column, parseSeries, rowFrom } from "./series.js";
import { badge, card, icon, jobAddress, notice, prose, stateOf, table } from "./widgets.js";

export const MOST_COMPARED = 6;
const POINTS = 600;

/** @typedef {{job: Job, series: Series}} Run */

/** @param {string[]} ids */
export function compareAddress(ids) {
  return `#/compare/${ids.map(encodeURIComponent).join(",")}`;
}

/** Never falling. @param {Series} series @param {boolean} bySteps */
function placesOf(series, bySteps) {
  let highest = 0;
  return column(series, bySteps ? "step" : "t").map((x) => (highest = Math.max(highest, x || 0)));
}

/** Of the host, or of all its GPUs. @param {Series} series @param {boolean} onGpus */
function memoryOf(series, onGpus) {
  const names = [...series.keys()].filter((name) => (onGpus ? /^gpu_[^_]+_kb$/.test(name) : name === "mem_kb"));
  return column(series, "t").map((_, row) =>
    names.length ? names.reduce((sum, name) => sum + column(series, name)[row], 0) : NaN,
  );
}

/**
 * Each job has samples at its own times, so they are put on one grid. A point has the highest since the one before.
 * @param {number[]} xs @param {number[]} values @param {number[]} grid
 */
function resample(xs, values, grid) {
  /** @param {number} x */
  const after = (x) => bisect(xs.length, (index) => (xs[index] > x ? Infinity : -Infinity), x);
  return grid.map((x, index) => {
    const [from, to] = [index ? after(grid[index - 1]) : 0, after(x)];
    if (to === 0 || from === xs.length) return null;
    const between = values[to - 1] + ((values[to] - values[to - 1]) * (x - xs[to - 1])) / (xs[to] - xs[to - 1]);
    const value = to > from ? Math.max(...values.slice(from, to)) : between;
    return known(value) ? value : null;
  });
}

export class ComparePage {
  /** @type {Run[]} */
  runs = [];
  summary = "";
  refusal = "";
  fetching = false;
  bySteps = false;
  onGpus = false;
  /** @type {Range2 | null} */
  zoom = null;
  /** @type {number | null} */
  cursor = null;
  /** @type {Chart | null} */
  chart = null;
  /** @type {Scene | null} */
  scene = null;

  /** @param {string} id the jobs' ids, with commas between @param {() => void} redraw */
  constructor(id, redraw) {
    this.id = id;
    this.redraw = redraw;
  }

  get title() {
    return "Comparison";
  }

  /** @param {string} id @returns {Promise<Run>} */
  async fetchRun(id) {
    const finished = this.runs.find(({ job }) => job.id === id && job.state === "finished");
    if (finished) return finished;
    const path = `jobs/${encodeURIComponent(id)}`;
    const job = await (await call("GET", path)).json();
    return { job, series: parseSeries(await (await call("GET", `${path}/series`)).text()) };
  }

  async refresh() {
    if (this.fetching || (this.runs.length && this.runs.every(({ job }) => job.state === "finished"))) return;
    this.fetching = true;
    try {
      const runs = await Promise.all([...new Set(this.id.split(","))].slice(0, MOST_COMPARED).map(this.fetchRun, this));
      runs.sort((a, b) => a.job.started_unix_s - b.job.started_unix_s);
      const [a, b] = [runs[0].job, runs[runs.length - 1].job];
      const query = new URLSearchParams({ a: a.id, b: b.id });
      const summary = a.events && b.events && a !== b && (await (await call("GET", `compare?${query}`)).json()).summary;
      this.change({ runs, summary: summary || "", refusal: "" });
    } catch (error) {
      if (error instanceof Refusal && error.status !== 401) this.change({ runs: [], refusal: explain(error) });
    }
    this.fetching = false;
  }

  /** @param {Partial<ComparePage>} changes */
  change(changes) {
    Object.assign(this, changes, { scene: null });
    this.redraw();
  }

  forget() {
    Object.assign(this, { runs: [], summary: "" });
  }

  /** @returns {Scene} */
  compose() {
    const places = this.runs.map(({ series }) => placesOf(series, this.bySteps));
    /** @type {Range2} */
    const range = this.zoom ?? [0, Math.max(1, ...places.map((xs) => xs.at(-1) ?? 0))];
    const grid = Array.from({ length: POINTS + 1 }, (_, index) => range[0] + ((range[1] - range[0]) * index) / POINTS);
    const before = range[0] - (range[1] - range[0]) / POINTS;
    const columns = this.runs.map(({ series }, index) =>
      resample(places[index], memoryOf(series, this.onGpus), [before, ...grid]).slice(1),
    );
    const lines = this.runs.map(({ job }, index) => ({ name: job.id, colour: `c${index}`, values: [] }));
    return {
      plot: { key: "comparison", title: "Memory", unit: "bytes", lines, wide: true, unfilled: true },
      rows: grid.map((x, row) => [x, ...columns.map((values) => values[row])]),
      range,
      top: 1.14 * Math.max(2 ** 20, ...columns.flat().filter(known)),
      outlook: { line: null, plateau: null, forecast: null },
      marks: [],
      ticks: this.bySteps ? stepTicks : elapsedTicks,
    };
  }

  /** @param {string} title @param {"bySteps" | "onGpus"} key @param {string[]} faces for false and for true */
  viewChoice(title, key, faces) {
    const buttons = faces.map((face, index) => {
      const onclick = () => this.change({ [key]: index === 1, zoom: null, cursor: null });
      return h("button.small", { "aria-pressed": String(this[key] === (index === 1)), onclick }, face);
    });
    return h("div.group", { role: "group", "aria-label": title }, buttons);
  }

  viewChart() {
    const { cursor, runs } = this;
    const point = (/** @type {number | null} */ x) => {
      this.cursor = x;
      this.redraw();
    };
    const created = (/** @type {HTMLElement} */ element) => {
      this.chart?.destroy();
      this.chart = new Chart(element, { point, zoom: (zoom) => this.change({ zoom }) });
    };
    const tools = [
      runs.some(({ series }) => memoryOf(series, true).some(known)) &&
        this.viewChoice("Of", "onGpus", ["Host", "GPUs"]),
      runs.every(({ series }) => hasSteps(series)) && this.viewChoice("Draw against", "bySteps", ["Time", "Steps"]),
    ];
    const place = cursor !== null && (this.bySteps ? `Step ${count(Math.round(cursor))}` : `After ${duration(cursor)}`);
    return h(
      "section.card.plot.wide",
      { "aria-label": "Memory" },
      h("header", null, h("h2", null, "Memory"), h("span.readout"), h("div.tools", null, tools)),
      h("div.chart", { foreign: true, role: "img", "aria-label": "The memory of each job", created }),
      h("p.caption", null, place || "Point to read values. Drag to zoom, and double-click to reset."),
    );
  }

  /** It is the legend too. @param {Scene} scene */
  viewTable({ rows }) {
    const row = this.cursor === null ? null : rows[Math.min(rowFrom(rows, this.cursor), rows.length - 1)];
    const jobs = this.runs.map(({ job }, index) =>
      h(
        "tr",
        { key: job.id },
        h(
          "th",
          { scope: "row" },
          h("span.stroke", { class: `c${index}` }),
          h("a", { href: jobAddress(job.id) }, h("bdi", null, job.name)),
          h("small", null, `started ${clock(job.started_unix_s)}`),
        ),
        h("td", null, badge(stateOf(job))),
        h("td.figure", null, size(job.peak_bytes)),
        h("td.figure", null, duration(job.elapsed_s)),
        h("td.figure", null, known(row?.[index + 1]) ? size(row?.[index + 1]) : "–"),
      ),
    );
    const titles = ["Job", "State", "Peak.figure", "Ran for.figure", "At the pointer.figure"];
    return card("Jobs", null, h("div.scrolls", null, table(titles, jobs)));
  }

  viewBody() {
    if (this.refusal)
      return notice("search", "These jobs cannot be shown", h("p", null, prose(sentence(this.refusal))));
    if (!this.runs.length) return h("p.waiting", null, "Loading…");
    this.scene ??= this.compose();
    return [
      h("h1", null, `Comparing ${this.runs.length} jobs`),
      this.summary && h("p", null, this.runs.length > 2 && "This compares the first and the last. ", this.summary),
      this.viewChart(),
      this.viewTable(this.scene),
    ];
  }

  view() {
    return h(
      "div.page",
      { key: `compare ${this.id}` },
      h("a.back", { href: "#/" }, icon("left"), "All jobs"),
      this.viewBody(),
    );
  }

  drawCharts() {
    if (!this.scene || !this.chart?.frame.isConnected) return;
    const theme = document.documentElement.dataset.theme ?? "";
    if (this.chart.scene !== this.scene || !this.chart.signature.includes(theme)) this.chart.draw(this.scene);
    this.chart.pointAt(this.cursor);
  }

  close() {
    this.chart?.destroy();
  }
}
