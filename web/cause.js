// The line that is to blame, why, and the fix.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { card, prose } from "./widgets.js";

/** @param {Place} location */
export function shortLocation({ file, line }) {
  return `${file.split("/").at(-1)}:${line}`;
}

/** @param {NativeFrame} frame */
export function viewFrame({ function: name, file, line }) {
  return [h("code", null, name), file && ` (${shortLocation({ file, line })})`];
}

/** @param {Cause} cause @param {number} index */
function viewSource(cause, index) {
  const { file, line } = cause.locations[index];
  const { first_line: first = 0, lines = [] } = cause.sources?.[index] ?? {};
  const texts = lines.map((text) => text.replace(/\r?\n?$/, "").replaceAll("\t", "    "));
  const rows = texts.map((text, offset) => {
    const blamed = first + offset === line;
    return h(
      blamed ? "mark.line" : "span.line",
      null,
      h("span.number", null, blamed && "▸ ", first + offset),
      h("code", null, text),
    );
  });
  const listing =
    rows.length > 0 &&
    h("div.listing", { tabindex: 0, role: "group", "aria-label": `Source of ${file}` }, h("div", null, rows));
  const title = h("code", null, `${file}:${line}`);
  if (index === 0) return h("figure.source", null, h("figcaption", null, title), listing);
  return listing
    ? h("details.source", null, h("summary", null, "See also ", title), listing)
    : h("p.source", null, "See also ", title);
}

/** @param {Job} job */
export function viewCause({ cause, probe_notes: notes }) {
  if (!cause) return null;
  return card(
    "Cause",
    null,
    h(
      "div.cause",
      null,
      cause.locations.length > 0 &&
        h(
          "div.sources",
          null,
          cause.locations.map((_, index) => viewSource(cause, index)),
        ),
      h(
        "div.reasons",
        null,
        cause.is_past && h("p.dim", null, "This growth has since stopped."),
        h("p", null, prose(cause.summary)),
        cause.native_frames?.map((frame, index) => h("p.dim", null, index ? "called by " : "In ", viewFrame(frame))),
        notes?.map((note) => h("p.dim", null, prose(sentence(note)))),
        cause.advice && h("div.fix", null, h("h3", null, "Fix"), h("p", null, prose(cause.advice))),
      ),
    ),
  );
}
