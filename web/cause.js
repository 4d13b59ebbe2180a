// The line that is to blame, why, and the fix.

import { h } from "./dom.js";
import { clock, known, sentence } from "./format.js";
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

/** As `leakbrake why` has it. @param {Job} job */
function explainNoCause(job) {
  if (job.probe_asked) return "Searching…";
  if (job.no_recorder) return `No cause can be measured: ${job.no_recorder}.`;
  if (!job.probes && job.is_native)
    return "None of its processes has taken 1 MiB from malloc, so there is nothing to name.";
  if (!job.probes && job.has_python === false && job.elapsed_s > 2)
    return "It has no Python. To have the function named that allocates, start it with `leakbrake run --native`.";
  if (!job.probes)
    return `It has no probe, so no line can be named. \`leakbrake why --attach ${job.pid}\` loads one into it.`;
  if (job.state === "paused") return "A paused job cannot be searched. Resume it and ask again.";
  if (job.probe_notes?.[0]?.startsWith("the probe did not")) return `${sentence(job.probe_notes[0])} Ask again later.`;
  return "Nothing was found to grow. “Memory by line”, below, has what it holds.";
}

/** @param {Job} job @param {boolean} wasAsked */
export function viewCause(job, wasAsked) {
  const { cause, probe_notes: notes } = job;
  const answer =
    wasAsked &&
    job.state !== "finished" &&
    (!cause || cause.is_past || job.probe_asked) &&
    h("p.note", { role: "status" }, prose(explainNoCause(job)));
  if (!cause) return answer && card("Cause", null, answer);
  const isCalm = job.state !== "finished" && job.verdict === "steady" && !cause.is_past;
  return card(
    "Cause",
    known(cause.taken_unix_s) && h("span.dim", null, `Found at ${clock(cause.taken_unix_s)}`),
    answer,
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
        isCalm && h("p.dim", null, "The job as a whole shows no lasting growth."),
        h("p", null, prose(cause.summary)),
        cause.native_frames?.map((frame, index) => h("p.dim", null, index ? "called by " : "In ", viewFrame(frame))),
        notes?.map((note) => h("p.dim", null, prose(sentence(note)))),
        cause.advice && h("div.fix", null, h("h3", null, "Fix"), h("p", null, prose(cause.advice))),
      ),
    ),
  );
}
