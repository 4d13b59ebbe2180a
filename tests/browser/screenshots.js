// screenshots.js [DIRECTORY] - every state of the pages, in both themes and both widths, for a person to look at.

import { chromium } from "@playwright/test";
import path from "node:path";
import { makeMonthOld, trainer } from "./jobs.js";
import { BUILD, hog, LAUNCH, PATIENCE_MS, Site, SOURCE } from "./site.js";

const directory = path.resolve(process.argv[2] ?? `${BUILD}/tests/browser/screenshots`);
const WIDTHS = { wide: 1280, narrow: 390 };

const browser = await chromium.launch(LAUNCH);

/** Opens the address, waits for the selector, does what `prepare` does, and takes four pictures. */
async function shoot(name, address, ready, prepare) {
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => console.error(name, error));
  await page.goto(address);
  await page.waitForSelector(ready);
  await prepare?.(page);
  const fullPage = (await page.locator("dialog").count()) === 0;
  for (const [size, width] of Object.entries(WIDTHS)) {
    await page.setViewportSize({ width, height: 720 });
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      await page.waitForSelector(`html[data-theme=${colorScheme}]`);
      await page.screenshot({ path: `${directory}/${name}-${size}-${colorScheme}.png`, fullPage });
    }
  }
  await page.close();
  console.log(`${directory}/${name}-*.png`);
}

function press(name) {
  return (page) => page.getByRole("button", { name, exact: true }).click();
}

async function busyMachine(site) {
  await site.installGpus("gpu 0 16384", "gpu 1 8192");
  await site.startDaemon();
  const month = await site.run("--name pretrain-base --limit 400M --label team=nlp", hog("-b 200"));
  await makeMonthOld(site, month.id, 200);

  site.write("leak", "");
  const leak = await site.run("--limit 900M --label team=vision --label run=42", trainer(site));
  const standIn = { PYTHONPATH: `${SOURCE}/tests/gpu/standin`, PYTHONDONTWRITEBYTECODE: "1" };
  const onGpu = ["python3", `${SOURCE}/tests/gpu/trainer.py`, "3000", "16"];
  const gpu = await site.run("--name finetune --gpu-limit 10G", onGpu, standIn);
  const ranks = [
    "sh",
    "-c",
    `for rank in 0 1; do RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=2 "$0" -b 60 & done; wait`,
    ...hog(),
  ];
  const steady = await site.run("--name embeddings --limit 1G", ranks);
  await site.holdOnGpu(steady, "0 compute 5200", "1 compute 3100");
  await site.holdOnGpu(site.start(hog()), "1 compute 900");
  const paused = await site.run("--name tokenise --limit 90M --on-limit pause", hog("-b 20 -r 4"));
  const ended = await site.run("--name big-batch --limit 120M", hog("-b 20 -r 9"));
  await site.run("--name smoke-test", ["sh", "-c", "sleep 2; exit 3"]);
  await shoot("job-starting", await site.link(steady.id), ".chart canvas");
  await site.waitFor(leak.id, (job) => job.elapsed_s > 15 && job.eta_s);
  await shoot("job-growing", await site.link(leak.id), ".chart canvas");
  for (const { id } of [leak, gpu]) await site.waitFor(id, (job) => job.verdict === "leak" && job.cause);

  await shoot("overview", await site.link(), ".jobs");
  await shoot("overview-summary", site.url, ".jobs");
  for (const [name, { id }] of Object.entries({ leak, gpu, steady, paused, ended, month }))
    await shoot(`job-${name}`, await site.link(id), ".chart canvas");
  await shoot(
    "compare",
    (await site.link()).replace("#/", `#/compare/${ended.id},${paused.id},${leak.id}`),
    ".chart canvas",
  );
  await shoot("dialog-risk", await site.link(leak.id), ".chart canvas", async (page) => {
    await press("Raise limit")(page);
    await page.getByRole("textbox", { name: "Host memory" }).fill("2M");
    await press("Save")(page);
    await page.waitForSelector("dialog .banner");
  });
  await shoot("job-steps", await site.link(leak.id), ".chart canvas", press("Steps"));
  await shoot("job-summary", `${site.url}#/jobs/${leak.id}`, ".chart canvas");
  await shoot("job-missing", `${site.url}#/jobs/j-missing`, ".notice");
  await shoot("dialog-limit", await site.link(gpu.id), ".chart canvas", press("Raise limit"));
  await shoot("dialog-stop", await site.link(leak.id), ".chart canvas", press("Stop"));
  await shoot(
    "report",
    `file://${site.write("report.html", await site.call("export", "--html", leak.id))}`,
    ".chart canvas",
  );

  site.write("script", "gpu 0 16384\ngpu 1 8192\nfail compute 0 4\nfail memory 1 4\n");
  await shoot("overview-gpu-unknown", await site.link(), ".stack.unknown");
  await shoot("overview-lost", await site.link(), ".jobs", async (page) => {
    await site.stopDaemon();
    await page.waitForSelector("main.stale");
  });
}

async function idleMachine(site) {
  await site.startDaemon("--dry-run");
  await shoot("overview-empty", await site.link(), ".notice");
  await shoot("overview-expired", `${site.url}#/?token=0`, ".notice");
}

async function privateDaemon(site) {
  await site.run("", hog());
  await shoot("locked", (await site.link()).split("#")[0], ".notice");
}

try {
  for (const scene of [busyMachine, idleMachine, privateDaemon]) {
    const site = new Site();
    await scene(site).finally(() => site.close());
  }
} finally {
  await browser.close();
}
