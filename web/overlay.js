// What is drawn beneath a chart's lines: the forecast and its range, the limit, and marks for events.

import { valueTicks } from "./axes.js";
import { amount, known } from "./format.js";
import { themeValue } from "./theme.js";

const LABEL_HEIGHT = 17;
const MOST_LABEL_ROWS = 3;

/** @typedef {[number, number]} Point */

class Painter {
  /** @param {CanvasRenderingContext2D} context @param {Dygraph} graph */
  constructor(context, graph) {
    this.context = context;
    this.graph = graph;
    this.area = graph.getArea();
    this.paper = themeValue("card");
    /** @type {{left: number, right: number, y: number}[]} */
    this.labels = [];
    context.font = `600 11px ${themeValue("sans")}`;
    context.textBaseline = "middle";
  }

  /** @param {Point[]} points in the data's units */
  trace(points) {
    this.context.beginPath();
    for (const [x, y] of points) this.context.lineTo(this.graph.toDomXCoord(x), this.graph.toDomYCoord(y));
  }

  /** @param {Point[]} points @param {string} colour @param {number} width @param {number[]} dashes */
  stroke(points, colour, width, dashes) {
    this.trace(points);
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width });
    this.context.setLineDash(dashes);
    this.context.stroke();
  }

  /** @param {Point[]} points @param {string} colour @param {number} opacity */
  fill(points, colour, opacity) {
    this.trace(points);
    Object.assign(this.context, { fillStyle: colour, globalAlpha: opacity });
    this.context.fill();
    this.context.globalAlpha = 1;
  }

  /** Writes at the first of these heights that is free, if any is. @param {string} text @param {number} x its middle @param {number[]} heights @param {string} colour */
  label(text, x, heights, colour) {
    const { context, area } = this;
    const width = context.measureText(text).width + 8;
    const left = Math.max(Math.min(x - width / 2, area.x + area.w - width), area.x + 1);
    const right = left + width;
    const y = heights.find((height) =>
      this.labels.every(
        (other) => other.right < left || other.left > right || Math.abs(other.y - height) >= LABEL_HEIGHT - 1,
      ),
    );
    if (y === undefined) return;
    this.labels.push({ left, right, y });
    context.fillStyle = this.paper;
    context.beginPath();
    context.roundRect(left, y - 7, width, 14, 3);
    context.fill();
    context.fillStyle = colour;
    context.fillText(text, left + 4, y + 0.5);
  }
}

/** @param {Painter} painter @param {Scene} scene */
function paintForecast(painter, { outlook: { forecast }, plot, range, top }) {
  if (!forecast || range[1] <= forecast.x) return;
  const { x, y, to, likely, early, late } = forecast;
  const colour = themeValue(plot.resource?.verdict === "growing" ? "warn" : "bad");
  /** Cut at the edge, since a canvas is slow to dash a line that is miles long. @param {number} end @returns {Point} */
  const towards = (end) => (end <= range[1] ? [end, to] : [range[1], y + ((to - y) * (range[1] - x)) / (end - x)]);
  painter.fill(
    [
      [x, 0],
      [x, top],
      [range[1], top],
      [range[1], 0],
    ],
    themeValue("dim"),
    0.035,
  );
  painter.fill([[x, y], towards(early), [Math.min(late, range[1]), towards(early)[1]], towards(late)], colour, 0.14);
  painter.stroke([[x, y], towards(likely)], colour, 1.75, [6, 4]);
}

/** @param {CanvasRenderingContext2D} context @param {Dygraph} graph @param {Scene} scene */
export function paintOverlay(context, graph, scene) {
  const {
    outlook: { line, plateau, forecast },
    range: [from, to],
    top,
    plot,
  } = scene;
  context.save();
  const painter = new Painter(context, graph);
  const { area } = painter;
  const [bad, dim] = [themeValue("bad"), themeValue("dim")];
  const marks = scene.marks.filter((mark) => mark.x >= from && mark.x <= to);
  const colours = new Map([...new Set(marks.map((mark) => mark.tone))].map((tone) => [tone, themeValue(tone)]));
  /** @param {number} level */
  const beside = (level) => [-10, 11].map((offset) => graph.toDomYCoord(level) + offset).filter((y) => y > area.y + 6);

  context.fillStyle = themeValue("grid");
  for (const { v } of valueTicks(plot.unit, top, context.canvas.clientHeight))
    context.fillRect(area.x, Math.round(graph.toDomYCoord(v)), area.w, 1);
  paintForecast(painter, scene);
  for (const { x, tone } of marks)
    painter.stroke(
      [
        [x, 0],
        [x, top],
      ],
      colours.get(tone) ?? dim,
      1,
      [2, 3],
    );
  if (line && line.value <= top) {
    painter.stroke(
      [
        [from, line.value],
        [to, line.value],
      ],
      bad,
      1.25,
      [],
    );
    painter.label(line.label, area.x, beside(line.value), bad);
  } else if (line) {
    painter.label(`↑ ${line.label}`, area.x, [area.y + 8], dim);
  }
  if (known(plateau) && plateau <= top) {
    painter.stroke(
      [
        [from, plateau],
        [to, plateau],
      ],
      dim,
      1,
      [6, 4],
    );
    painter.label(`Levels off near ${amount(plot.unit, plateau)}`, area.x + area.w, beside(plateau), dim);
  }
  if (forecast && forecast.x < to && forecast.likely >= from) {
    const colour = plot.resource?.verdict === "growing" ? themeValue("warn") : bad;
    if (forecast.likely <= to)
      painter.label(forecast.label, graph.toDomXCoord(forecast.likely), beside(forecast.to), colour);
    else painter.label(`${forecast.label} →`, area.x + area.w, [area.y + 8, area.y + 8 + LABEL_HEIGHT], colour);
  }
  if (plot.wide) {
    const rows = Array.from({ length: MOST_LABEL_ROWS }, (_, row) => area.y + area.h - 11 - row * LABEL_HEIGHT);
    // The latest matter most, so they choose first.
    for (const { x, label, tone } of marks.toReversed())
      painter.label(label, graph.toDomXCoord(x), rows, colours.get(tone) ?? dim);
  }
  context.restore();
}
