// One chart on dygraphs, and the pointer over it.

import { valueTicks } from "./axes.js";
import { paintOverlay } from "./overlay.js";
import { thinRows } from "./series.js";
import { themeValue } from "./theme.js";

const PATTERNS = { dashed: [6, 3], dotted: [2, 3] };
const LEAST_DRAG_PIXELS = 8;

// The legend and annotations write markup and style attributes. The axes write markup too, but only of our numbers.
// The grid would be drawn across the limit and the labels, so the overlay has its own.
Dygraph.PLUGINS = [Dygraph.Plugins.Axes];

/**
 * @typedef {object} Gestures
 * @property {(x: number | null) => void} point
 * @property {(range: Range2 | null) => void} zoom
 */

export class Chart {
  /** @type {Dygraph | null} */
  graph = null;
  /** @type {Scene | null} */
  scene = null;
  /** Where a drag began, in pixels. @type {number | null} */
  anchor = null;
  /** What the graph was built for, and cannot be updated to differ in. */
  signature = "";

  /** @param {HTMLElement} frame @param {Gestures} gestures */
  constructor(frame, gestures) {
    this.frame = frame;
    /** @param {string} className @param {boolean} hidden */
    const part = (className, hidden) =>
      frame.appendChild(Object.assign(document.createElement("div"), { className, hidden }));
    this.canvas = part("canvas", false);
    this.cursor = part("cursor", true);
    this.band = part("band", true);
    this.listen(gestures);
  }

  /** @param {PointerEvent} event */
  pixelOf(event) {
    const area = this.graph?.getArea() ?? { x: 0, w: 0 };
    return Math.min(Math.max(event.clientX - this.frame.getBoundingClientRect().left, area.x), area.x + area.w);
  }

  /** Dygraphs' own gestures would lose a drag to each live update, and take touch scrolling from the page. @param {Gestures} gestures */
  listen(gestures) {
    const { frame, band } = this;
    const endDrag = () => {
      this.anchor = null;
      band.hidden = true;
    };
    frame.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.anchor = this.pixelOf(event);
      frame.setPointerCapture(event.pointerId);
    });
    frame.addEventListener("pointermove", (event) => {
      const pixel = this.pixelOf(event);
      gestures.point(this.graph?.toDataXCoord(pixel) ?? null);
      if (this.anchor === null) return;
      band.hidden = false;
      Object.assign(band.style, {
        left: `${Math.min(pixel, this.anchor)}px`,
        width: `${Math.abs(pixel - this.anchor)}px`,
      });
    });
    frame.addEventListener("pointerup", (event) => {
      const { anchor, graph } = this;
      const pixel = this.pixelOf(event);
      endDrag();
      if (graph && anchor !== null && Math.abs(pixel - anchor) >= LEAST_DRAG_PIXELS)
        gestures.zoom([graph.toDataXCoord(Math.min(pixel, anchor)), graph.toDataXCoord(Math.max(pixel, anchor))]);
    });
    frame.addEventListener("pointercancel", endDrag);
    frame.addEventListener("pointerleave", () => gestures.point(null));
    frame.addEventListener("dblclick", () => gestures.zoom(null));
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { plot, range, top } = scene;
    const signature = ` ${document.documentElement.dataset.theme} ${plot.lines.map((line) => [line.name, line.unseen])}`;
    if (signature !== this.signature) this.destroy();
    this.signature = signature;
    this.scene = scene;
    // About two pixels a stretch: more would not show, and takes long to draw.
    const thinned = thinRows(scene.rows, range, plot.wide ? 600 : 200);
    const rows = thinned.length ? thinned : [[0, ...plot.lines.map(() => null)]];
    const changes = { dateWindow: [...range], valueRange: [0, top] };
    if (this.graph) this.graph.updateOptions({ ...changes, file: rows });
    else this.graph = new Dygraph(this.canvas, rows, { ...this.looks(plot), ...changes });
  }

  /** @param {Plot} plot */
  looks({ lines, unit, unfilled }) {
    const styles = lines.map(({ name, colour, pattern, unseen }, index) => [
      name,
      {
        color: themeValue(colour),
        strokePattern: pattern && PATTERNS[pattern],
        fillGraph: index === 0 && !unfilled,
        strokeWidth: unseen ? 0 : index ? 1.5 : 1.75,
      },
    ]);
    return {
      labels: ["x", ...lines.map((line) => line.name)],
      series: Object.fromEntries(styles),
      fillAlpha: 0.12,
      interactionModel: {},
      resizable: "passive",
      highlightCircleSize: 0,
      drawHighlightPointCallback: () => {},
      axisLabelFontSize: 11,
      axisLineColor: themeValue("edge"),

      rightGap: 2,
      underlayCallback: (
        /** @type {CanvasRenderingContext2D} */ context,
        /** @type {unknown} */ _,
        /** @type {Dygraph} */ graph,
      ) => this.scene && paintOverlay(context, graph, this.scene),
      axes: {
        x: {
          axisLabelWidth: 60,
          ticker: (/** @type {number} */ from, /** @type {number} */ to, /** @type {number} */ pixels) =>
            this.scene?.ticks(from, to, pixels),
        },
        y: {
          axisLabelWidth: 54,
          ticker: (/** @type {number} */ _, /** @type {number} */ top, /** @type {number} */ pixels) =>
            valueTicks(unit, top, pixels),
        },
      },
    };
  }

  /** @param {number | null} x */
  pointAt(x) {
    const { graph, scene } = this;
    this.cursor.hidden = x === null || !scene || x < scene.range[0] || x > scene.range[1];
    if (graph && x !== null) this.cursor.style.left = `${graph.toDomXCoord(x)}px`;
  }

  destroy() {
    this.graph?.destroy();
    this.graph = null;
  }
}
