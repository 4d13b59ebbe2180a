// Slips of the hand, and a daemon that is slow or refuses.

import fs from "node:fs";
import { button, expect, liveUpdates, region, row, test } from "./fixtures.js";
import { trainer } from "./jobs.js";
import { hog, MIB } from "./site.js";

async function typeLimit(page, text) {
  const field = page.getByRole("textbox", { name: "Host memory" });
  await field.fill(text);
  await field.press("Enter");
}

test("a limit below or near what the job holds needs a confirmation", async ({ page, site, tolerated }) => {
  tolerated.push(/status of 428/);
  const run = await site.run("--limit 1G", hog("-b 60"));
  await site.waitFor(run.id, (job) => job.mem_bytes > 60 * MIB);
  await page.goto(await site.link(run.id));
  await button(page, "Raise limit").click();
  await typeLimit(page, "62M");
  await expect(page.getByRole("alert")).toContainText("Any growth will have it terminated");
  for (let presses = 0; presses < 2; presses++) await typeLimit(page, "2M");
  await expect(page.getByRole("alert")).toContainText(
    /It holds 6\d.* limit of 2 MiB.* killed at once, with no checkpoint/,
  );
  expect((await site.json("show", run.id)).limit_bytes).toBe(1024 * MIB);
  await button(page, "Set it anyway").click();
  expect(await run.status).toBe(124);
});

test("Enter saves and resumes a paused job, and a limit that is too low is not stored", async ({
  page,
  site,
  tolerated,
}) => {
  tolerated.push(/status of 428/);
  const { id } = await site.run("--limit 50M --on-limit pause", hog("-b 60"));
  await site.waitFor(id, (job) => job.state === "paused");
  await page.goto(await site.link(id));
  await expect(button(page, "Raise limit")).toHaveClass("primary");
  await expect(button(page, "Resume")).not.toHaveClass("primary");
  await button(page, "Resume").click();
  await typeLimit(page, "2M");
  await expect(page.getByRole("alert")).toContainText("cannot be resumed");
  expect((await site.json("show", id)).limit_bytes).toBe(50 * MIB);
  await page.getByRole("textbox", { name: "Host memory" }).fill("200M");
  await button(page, "Save").click();
  await expect(page.getByText(/Paused since/).locator("..")).toContainText("Its limit is 200 MiB now");
  await button(page, "Raise limit").click();
  await typeLimit(page, "300M");
  await site.waitFor(id, (job) => job.state === "running" && job.limit_bytes === 300 * MIB);
});

test("the cause can be asked for again, and each answer has a next step", async ({ page, site }) => {
  const healthy = await site.run("", trainer(site));
  const [, pid] = await site.start(hog()).says(/ready (\d+)/);
  await site.waitFor(healthy.id, (job) => job.probes);
  await page.goto(await site.link((await site.json("watch", pid)).id));
  await button(page, "Find the cause").click();
  await expect(region(page, "Cause")).toContainText(/leakbrake (run --native|why --attach)/);

  await page.goto(await site.link(healthy.id));
  await site.call("pause", healthy.id);
  await button(page, "Find the cause").click();
  await expect(region(page, "Cause")).toContainText("Resume it and ask again");
  await site.call("resume", healthy.id);
  await button(page, "Find the cause").click();
  await expect(region(page, "Cause")).toContainText("Nothing was found to grow");
  site.write("leak", "");
  await button(page, "Find the cause").click();
  await expect(region(page, "Cause")).toContainText(/Found at \d\d:\d\d.*history/);
});

test("a double click mutes one alert, and its button keeps its place and the focus", async ({ page, site }) => {
  const runs = [];
  for (const name of "abc") runs.push(await site.run(`--name ${name} --limit 20M --on-limit alert`, hog("-b 40")));
  await page.goto(await site.link());
  const alerts = region(page, "Open alerts").getByRole("listitem");
  await expect(alerts).toHaveCount(3);
  await alerts.first().getByRole("button").dblclick({ delay: 100 });
  await expect(button(alerts.first(), "Unmute")).toBeFocused();
  const jobs = await Promise.all(runs.map(({ id }) => site.json("show", id)));
  expect(jobs.filter((job) => job.alerts.some((alert) => alert.muted))).toHaveLength(1);
});

test("a slow or failed Stop or Mute says so, and can be cancelled or dismissed", async ({ page, site, tolerated }) => {
  tolerated.push(/ERR_FAILED/);
  const { id } = await site.run("--limit 20M --on-limit alert", hog("-b 40"));
  const held = [];
  await page.route(/\/(stop|mute)$/, (route) => held.push(route));
  await page.goto(await site.link(id));
  await button(page, "Stop").click();
  await button(page, "Stop the job").click();
  await expect(button(page, "Stopping…")).toBeVisible();
  await button(page, "Cancel").click();
  await expect(page.getByRole("alert")).toContainText("Cancelled");
  await button(page, "Dismiss").click();

  await button(page, "Mute").first().click();
  await expect(button(page, "Muting…")).toBeVisible();
  await expect.poll(() => held.length).toBe(2);
  await held[1].abort();
  await expect(page.getByRole("alert")).toContainText("The alert could not be muted: the daemon did not answer");
  await button(page, "Dismiss").click();
  await expect(page.getByRole("alert")).toHaveCount(0);
  expect((await site.json("show", id)).state).toBe("running");
});

test("a chart that is zoomed in and out again follows new samples", async ({ page, site }) => {
  const { id } = await site.run("", hog());
  await site.waitFor(id, (job) => job.elapsed_s > 10);
  await page.goto(await site.link(id));
  await region(page, "Host memory").getByRole("application").focus();
  await page.keyboard.type("+");
  await expect(button(page, "Reset")).toHaveAttribute("aria-disabled", "false");
  await page.keyboard.type("--");
  await liveUpdates(page);
  await expect(button(page, "Reset")).toHaveAttribute("aria-disabled", "true");
});

test("a job opens in a second tab, and its report is downloaded", async ({ page, site, context }) => {
  await site.run("--name first", hog());
  await page.goto(await site.link());
  const opened = context.waitForEvent("page");
  await row(page, "first").getByRole("link").click({ button: "middle" });
  const tab = await opened;
  await tab.bringToFront();
  const downloaded = tab.waitForEvent("download");
  await button(tab, "Report").click();
  const report = site.write("report.html", fs.readFileSync(await (await downloaded).path()));
  await tab.goto(`file://${report}`);
  await expect(tab.getByRole("heading", { level: 1 })).toHaveText("first");
  await tab.close();
});
