// A job's page from the data in report.html, with no daemon.

import { Charts } from "./charts.js";
import { h, render } from "./dom.js";
import { visible } from "./format.js";
import { viewJob } from "./job.js";
import { parseSeries } from "./series.js";
import { createThemeSwitch } from "./theme.js";

/** @param {JobReport} report */
export function showReport({ files, job, sites, series: csv, host, made_unix_s: made }) {
  const series = parseSeries(csv ?? "");
  const charts = new Charts(draw);
  const themeSwitch = createThemeSwitch(draw);
  const logo = `data:image/svg+xml,${encodeURIComponent(files["icon.svg"])}`;
  const when = new Date(made * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });

  function draw() {
    const brand = h("span.brand", null, h("img", { src: logo, alt: "" }), "leakbrake");
    render(
      document.body,
      h(
        "header.bar",
        null,
        brand,
        h("span.host", null, host),
        h("span.made", null, `Report of ${when}`),
        themeSwitch(),
      ),
      h("main", null, h("div.page", null, viewJob(job, { charts: charts.view(job, series), sites }))),
    );
    charts.draw();
  }

  document.title = visible(`${job.name} · leakbrake report`);
  document.querySelector("link[rel=icon]")?.setAttribute("href", logo);
  document.body.replaceChildren();
  draw();
}
