import { button, expect, liveUpdates, region, row, test } from "./fixtures.js";
import { hog, MIB, processState } from "./site.js";

test("pause and resume reach the process", async ({ page, site }) => {
  const run = await site.run("", hog());
  const [, pid] = await run.says(/ready (\d+)/);
  await page.goto(await site.link(run.id));
  await expect(region(page, "Processes")).toContainText(pid);
  await button(page, "Pause").click();
  await expect.poll(() => processState(pid)).toBe("T");
  await button(page, "Resume").click();
  await expect.poll(() => processState(pid)).toBe("S");
});

test("stop asks first", async ({ page, site }) => {
  const run = await site.run("--name victim", hog());
  await page.goto(await site.link(run.id));
  await button(page, "Stop").click();
  await expect(page.getByRole("dialog", { name: "Stop victim?" })).toBeVisible();
  await page.keyboard.press("Enter"); // on Cancel
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await liveUpdates(page);
  expect((await site.json("show", run.id)).state).toBe("running");

  await button(page, "Stop").click();
  await button(page, "Stop the job").click();
  expect(await run.status).toBe(124);
  await expect(region(page, "Verdict")).toContainText("It was stopped on request");
  await expect(button(page, "Stop")).toHaveCount(0);
  await page.getByRole("link", { name: "All jobs" }).click();
  await expect(row(page, "victim")).toContainText("Stopped on request");
});

test("an alert is muted on the overview, and unmuted on its job's page", async ({ page, site }) => {
  const { id } = await site.run("--name large --limit 20M --on-limit alert", hog("-b 40"));
  const muted = async () =>
    (await site.json("show", id)).alerts.filter((alert) => alert.muted).map((alert) => alert.kind);
  await page.goto(await site.link());
  const alert = region(page, "Open alerts").getByRole("listitem").filter({ hasText: "has reached its limit" });
  await button(alert, "Mute").click();
  await expect(alert).toContainText("muted");
  expect(await muted()).toEqual(["limit"]);
  await row(page, "large").getByRole("link").click();
  await button(region(page, "Verdict"), "Unmute").click();
  await expect(button(page, "Unmute")).toHaveCount(0);
  expect(await muted()).toEqual([]);
});

test("a refused limit is explained, and can be corrected", async ({ page, site, tolerated }) => {
  tolerated.push(/status of 400/);
  const { id } = await site.run("--limit 100M", hog());
  await page.goto(await site.link(id));
  await button(page, "Raise limit").click();
  const field = page.getByRole("textbox", { name: "Host memory" });
  await field.fill("16");
  await field.press("Enter");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("for host memory, '16' has no unit");
  expect((await site.json("show", id)).limit_bytes).toBe(100 * MIB);
  await field.fill("none");
  await field.press("Enter");
  await expect(region(page, "Events")).toContainText("It has no limit now");
});

test("a daemon's dry run is announced, and its refusal shown", async ({ page, bare, tolerated }) => {
  tolerated.push(/status of 409/);
  await bare.startDaemon("--dry-run");
  const { id } = await bare.run("", hog());
  await page.goto(await bare.link(id));
  await expect(page.getByText("The daemon reports what it would do")).toBeVisible();
  await button(page, "Pause").click();
  await expect(page.getByRole("alert")).toContainText("--dry-run");
});
