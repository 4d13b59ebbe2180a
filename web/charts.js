// A job's charts together: they share an axis, a zoom and a cursor.

import { stepAxis, timeAxis } from "./axes.js";
import { Chart } from "./chart.js";
import { h } from "./dom.js";
import { amount, sentence } from "./format.js";
import { choosePlots, composeScene, hasSteps, isRate } from "./plots.js";
import { rowFrom } from "./series.js";
import { badge, icon } from "./widgets.js";

const LEAST_SPAN = 4;
const HELP = "Drag to zoom. Keys: + and − zoom, ← and → read values, with Shift they pan, 0 resets.";

export class Charts {
  bySteps = false;
  /** @type {Range2 | null} */
  zoom = null;
  /** The zoom shows the job's whole life, and so ends when that outgrows it. */
  follows = false;
  /** @type {number | null} */
  cursor = null;
  /** @type {Map<string, Chart>} */
  charts = new Map();
  /** @type {Scene[]} */
  scenes = [];
  /** What the scenes were composed from, so that a moving cursor does not compose or draw them again. @type {unknown[]} */
  sources = [];
  /** @type {import("./axes.js").Axis | null} */
  axis = null;

  /** @param {() => void} redraw */
  constructor(redraw) {
    this.redraw = redraw;
  }

  /** @param {number | null} x */
  point = (x) => {
    this.cursor = x;
    this.redraw();
  };

  /** @param {Range2 | null} range */
  setZoom = (range) => {
    const end = Math.max(
      ...this.scenes.map((scene) => 1.03 * (scene.outlook.forecast?.late ?? 0)),
      this.axis?.now ?? 0,
      LEAST_SPAN,
    );
    const span = range ? Math.min(Math.max(range[1] - range[0], LEAST_SPAN), end) : 0;
    const from = range ? Math.min(Math.max(range[0], 0), end - span) : 0;
    const showsLife = from === 0 && span >= (this.axis?.now ?? 0);
    // Only the view of a far forecast needs more than the usual one.
    const hasForecast = this.scenes.some((scene) => scene.outlook.forecast);
    this.zoom = range && (!showsLife || hasForecast) ? [from, from + span] : null;
    this.follows = showsLife;
    this.redraw();
  };

  /** About the cursor, or else the newest sample in view. @param {Scene} scene @param {number} factor */
  scale({ range: [from, to] }, factor) {
    const pivot = Math.min(Math.max(this.cursor ?? this.axis?.now ?? to, from), to);
    this.setZoom([pivot - (pivot - from) * factor, pivot + (to - pivot) * factor]);
  }

  /** @param {Scene} scene @param {number} share */
  pan({ range: [from, to] }, share) {
    this.setZoom([from + share * (to - from), to + share * (to - from)]);
  }

  /** @param {Scene} scene @param {KeyboardEvent} event */
  press(scene, event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [from, to] = scene.range;
    const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const start = this.cursor ?? this.axis?.now ?? to;
    if (way && event.shiftKey) this.pan(scene, way / 4);
    else if (way) this.point(Math.min(Math.max(start + (way * (to - from)) / 50, from), to));
    else if (event.key === "+" || event.key === "=") this.scale(scene, 0.5);
    else if (event.key === "-") this.scale(scene, 2);
    else if (event.key === "0" || event.key === "Escape") this.setZoom(null);
    else return;
    event.preventDefault();
  }

  /** The values under the cursor, or the latest. It is the legend too. @param {Scene} scene */
  viewReadout({ plot, rows, outlook: { forecast } }) {
    const { cursor, axis } = this;
    const ahead = cursor !== null && cursor > (axis?.now ?? 0);
    const row = cursor === null ? null : rows[Math.min(rowFrom(rows, cursor), rows.length - 1)];
    const lines = plot.lines.map(({ name, colour, pattern }, index) => {
      // A rate is not known yet for the last few samples.
      const latest = rows.slice(isRate(plot) ? 0 : -1).findLast((each) => each[index + 1] !== null);
      const value = ahead ? "–" : amount(plot.unit, (row ?? latest)?.[index + 1]);
      return h(
        "li",
        { key: name },
        h("span.stroke", { class: `${colour} ${pattern ?? ""}` }),
        `${name} `,
        h("b", null, value),
      );
    });
    const share = forecast && ahead ? Math.min((cursor - forecast.x) / (forecast.likely - forecast.x), 1) : null;
    const expected =
      forecast && share !== null && h("b", null, amount(plot.unit, forecast.y + share * (forecast.to - forecast.y)));
    const look = plot.resource?.verdict === "growing" ? "warn" : "bad";
    return h(
      "ul.readout",
      null,
      lines,
      forecast && h("li", null, h("span.stroke.dashed", { class: look }), "Forecast ", expected || "and range"),
    );
  }

  /** @param {Scene} scene */
  viewCaption({ marks, range: [from, to] }) {
    const { cursor, axis } = this;
    if (cursor === null || !axis)
      return this.zoom && axis ? `${axis.describe(from)} to ${axis.describe(to)}. ${HELP}` : HELP;
    const near = marks.filter((mark) => Math.abs(mark.x - cursor) <= (to - from) / 100).at(-1);
    return [h("b", null, axis.describe(cursor)), near && ` ${sentence(near.text)}`];
  }

  /** @param {Scene} scene */
  viewTools(scene, /** @type {boolean} */ withSteps) {
    /** @param {string} text @param {boolean} bySteps */
    const choice = (text, bySteps) => {
      const onclick = () => {
        Object.assign(this, { bySteps, zoom: null, cursor: null });
        this.redraw();
      };
      return h("button.small", { "aria-pressed": String(this.bySteps === bySteps), onclick }, text);
    };
    /** @param {string} shape @param {string} title @param {() => void} onclick */
    const tool = (shape, title, onclick) => h("button.small", { title, "aria-label": title, onclick }, icon(shape));
    return h(
      "div.tools",
      null,
      withSteps &&
        h("div.group", { role: "group", "aria-label": "Draw against" }, choice("Time", false), choice("Steps", true)),
      h(
        "div.group",
        { role: "group", "aria-label": "Zoom" },
        tool("left", "Earlier", () => this.pan(scene, -0.5)),
        tool("minus", "Zoom out", () => this.scale(scene, 2)),
        tool("plus", "Zoom in", () => this.scale(scene, 0.5)),
        tool("right", "Later", () => this.pan(scene, 0.5)),
        h("button.small", { "aria-disabled": String(!this.zoom), onclick: () => this.setZoom(null) }, "Reset"),
      ),
    );
  }

  /** @param {Scene} scene @param {boolean} withSteps */
  viewChart(scene, withSteps) {
    const { key, title, wide, resource, note } = scene.plot;
    const frame = h("div.chart", {
      foreign: true,
      tabindex: 0,
      role: "application",
      "aria-roledescription": "chart",
      "aria-label": `${title} chart`,
      "aria-describedby": "chart-caption",
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.press(scene, event),
      // Not at once: an element that is being removed blurs in the middle of a render.
      onblur: () => queueMicrotask(() => this.point(null)),
      created: (/** @type {HTMLElement} */ element) => {
        this.charts.get(key)?.destroy();
        this.charts.set(key, new Chart(element, { point: this.point, zoom: this.setZoom }));
      },
    });
    const rising = resource && resource.verdict !== "steady" && resource.verdict !== "starting";
    return h(
      "section.card.plot",
      { key, class: wide && "wide", "aria-label": title },
      h(
        "header",
        null,
        h("h2", null, title),
        rising && badge(resource.verdict),
        this.viewReadout(scene),
        wide && this.viewTools(scene, withSteps),
      ),
      frame,
      note && h("p.note", null, sentence(note)),
      wide && h("p.caption", { id: "chart-caption" }, this.viewCaption(scene)),
    );
  }

  /** The most urgent chart, and the others. Call draw() once they are in the page. @param {Job} job @param {Series} series */
  view(job, series) {
    const withSteps = hasSteps(series);
    if (this.follows && this.zoom && this.axis && this.axis.now > this.zoom[1]) this.zoom = null;
    const sources = [job, series, this.bySteps, this.zoom, document.documentElement.dataset.theme];
    if (sources.some((source, index) => source !== this.sources[index])) {
      const axis = (this.axis = (this.bySteps && withSteps ? stepAxis : timeAxis)(job, series));
      this.scenes = choosePlots(job, series).map((plot) => composeScene(job, plot, axis, this.zoom));
      this.sources = sources;
    }
    const [first, ...others] = this.scenes.map((scene) => this.viewChart(scene, withSteps));
    return { first, others: h("div.plots", null, others) };
  }

  draw() {
    for (const [key, chart] of this.charts) {
      const scene = this.scenes.find((each) => each.plot.key === key);
      if (scene && chart.frame.isConnected) {
        if (chart.scene !== scene) chart.draw(scene);
        chart.pointAt(this.cursor);
      } else {
        chart.destroy();
        this.charts.delete(key);
      }
    }
  }

  close() {
    this.scenes = [];
    this.draw();
  }
}
