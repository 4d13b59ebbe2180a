// How soon each page is usable, with 500 running jobs of which one has a month of samples.

import { chromium } from "@playwright/test";
import { makeMonthOld } from "./jobs.js";
import { hog, LAUNCH, PATIENCE_MS, Site } from "./site.js";

const JOBS = 500;
const RUNS = 5;
const TARGET_MS = 1000;

/** In the page: the time at which the frame after this condition's first being met has been drawn. */
async function timeWhen([selector, least]) {
  const frame = () => new Promise(requestAnimationFrame);
  while (document.querySelectorAll(selector).length < least) await frame();
  await frame();
  await new Promise((resolve) => setTimeout(resolve));
  return performance.now();
}

/** From the start of navigation, with nothing cached. */
async function load(page, address, ready) {
  await page.goto(address, { waitUntil: "commit" });
  return page.evaluate(timeWhen, ready);
}

async function react(page, act, ready) {
  const start = await page.evaluate(() => performance.now());
  await act();
  return (await page.evaluate(timeWhen, ready)) - start;
}

async function measure(browser, overview, job) {
  const charted = [".plots .dygraph-axis-label-x", 1];
  const figures = {};
  const visit = async (work) => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
    const watchdog = setTimeout(() => page.close(), PATIENCE_MS);
    await work(page).finally(() => clearTimeout(watchdog));
    await page.close();
  };
  await visit(async (page) => {
    figures[`overview of ${JOBS} jobs`] = await load(page, overview, [".jobs tbody tr", 50]);
    const unfold = () => page.locator(".more").dispatchEvent("click");
    figures[`all ${JOBS} rows`] = await react(page, unfold, [".jobs tbody tr", JOBS]);
    const filter = () => page.locator("#filter").fill("sweep-499");
    figures["filtering them"] = await react(page, filter, [".jobs tbody tr:only-child", 1]);
  });
  await visit(async (page) => {
    figures["page of a month-old job"] = await load(page, job, charted);
    const zoom = () => page.locator("[aria-label='Zoom in']").dispatchEvent("click");
    figures["zooming it"] = await react(page, zoom, [".tools [aria-disabled=false]", 1]);
  });
  return figures;
}

const site = new Site();
const browser = await chromium.launch(LAUNCH);
try {
  await site.startDaemon();
  const { id } = await site.run("--name month --limit 1G", hog("-b 200"));
  await makeMonthOld(site, id, 200);
  let last;
  for (let number = 1; number < JOBS; number++) {
    const { pid } = site.start(["sleep", "3600"]).process;
    last = await site.api("POST", "jobs", { pid, name: `sweep-${number}`, limit: "1G", labels: { seed: `${number}` } });
  }
  await site.waitFor(last.id, (job) => job.verdict === "steady");

  const runs = [];
  for (let run = 0; run < RUNS; run++) runs.push(await measure(browser, await site.link(), await site.link(id)));
  for (const what of Object.keys(runs[0])) {
    const times = runs.map((figures) => Math.round(figures[what])).sort((a, b) => a - b);
    const median = times[RUNS >> 1];
    if (median > TARGET_MS) process.exitCode = 1;
    const figure = `${median} ms, the median of ${RUNS} (${times[0]} to ${times.at(-1)}); the target is ${TARGET_MS}`;
    console.log(`${median > TARGET_MS ? "MISSED" : "ok    "} dashboard, ${what}: ${figure}`);
  }
} finally {
  await browser.close();
  await site.close();
}
