import fs from "node:fs";
import { button, expect, region, row, test } from "./fixtures.js";
import { BUILD, hog, MIB } from "./site.js";

function share(page, pool, name) {
  const item = region(page, pool)
    .getByRole("listitem")
    .filter({ has: page.getByText(name, { exact: true }) });
  return item.locator(".figure");
}

test("the empty page shows how to start, and a job appears on it", async ({ page, site }) => {
  await page.goto(await site.link());
  await expect(page.getByText("leakbrake run --limit 16G -- python train.py")).toBeVisible();
  await site.run("--name first --limit 200M", hog("-b 60"));
  await expect(row(page, "first")).toContainText(/6\d(\.\d)? MiB of 200 MiB/);
  await expect(row(page, "first").locator("polyline")).toHaveAttribute("points", /,0\b/);
  await expect(page.getByText("No job is being watched")).toHaveCount(0);
});

test("a job inside another is counted once", async ({ page, site }) => {
  await site.run("--name outer", [`${BUILD}/leakbrake`, "run", "--name", "inner", "--", ...hog("-b 200")]);
  await page.goto(await site.link());
  await expect(row(page, "outer")).toContainText(/2\d\d MiB/);
  await expect(share(page, "Host memory", "inner")).toHaveText(/^20\d MiB$/);
  await expect(share(page, "Host memory", "outer").filter({ hasText: /^\d{3} MiB/ })).toHaveCount(0);
});

test("the filter takes names, users and labels", async ({ page, site }) => {
  await site.run("--name bert --label team=nlp", hog());
  await site.run("--name resnet --label team=vision", hog());
  const done = await site.run("--name bert-old --label team=nlp2", ["true"]);
  await done.status;
  const { user } = await site.json("show", "bert");
  await page.goto(await site.link());
  const names = page.getByRole("rowheader").getByRole("link");
  for (const [query, expected] of [
    ["BERT", ["bert", "bert-old"]],
    ["vision", ["resnet"]],
    ["label:team=nlp", ["bert"]],
    [`user:${user} name:res`, ["resnet"]],
    ["user:nobody-at-all", []],
    ["", ["resnet", "bert", "bert-old"]],
  ]) {
    await page.getByRole("searchbox").fill(query);
    await expect(names).toHaveText(expected);
  }
  await button(page, "team=vision").click();
  await expect(names).toHaveText(["resnet"]);
});

test("each GPU is split by job, its limit can be raised, and unknown is not zero", async ({ page, bare }) => {
  await bare.installGpus("gpu 0 16384", "gpu 1 8192", "gpu 2 8192");
  await bare.startDaemon();
  const run = await bare.run("--name wide --gpu-limit 6G", hog());
  await bare.holdOnGpu(run, "0 compute 4096", "1 compute 1024");
  await bare.holdOnGpu(bare.start(hog()), "0 compute 2048");
  await page.goto(await bare.link());
  await expect(region(page, "GPU 0").getByRole("listitem")).toHaveText([
    "wide4 GiB",
    "Other processes2 GiB",
    "Free10 GiB",
  ]);
  await expect(share(page, "GPU 1", "wide")).toHaveText("1 GiB");

  await row(page, "wide").getByRole("link").click();
  await expect(region(page, "GPU 0").locator(".readout")).toHaveText("Held 4 GiB");
  await button(page, "Raise limit").click();
  await page.getByRole("textbox", { name: "Each GPU" }).fill("7G");
  await button(page, "Save").click();
  await bare.waitFor(run.id, (job) => job.resources.some((each) => each.device === "1" && each.limit === 7168 * MIB));

  await bare.holdOnGpu(run, "0 compute -1", "1 compute 1024", "2 compute 512");
  // A new chart makes its neighbours narrower.
  await expect(region(page, "GPU 2").locator(".readout")).toHaveText("Held 512 MiB");
  const misfits = (charts) =>
    charts.filter((chart) => chart.clientWidth !== chart.querySelector("canvas").clientWidth).length;
  await expect.poll(() => page.getByRole("application").evaluateAll(misfits)).toBe(0);
  await expect(region(page, "GPU 0").locator(".readout")).toHaveText("Held unknown");
  await page.goBack();
  await expect(share(page, "GPU 0", "wide")).toHaveText("unknown");
});

test("a history that cannot be kept is announced", async ({ page, bare }) => {
  fs.mkdirSync(`${bare.directory}/state`, { mode: 0o700 });
  bare.write("state/jobs.db", "This is no database. ".repeat(100));
  await bare.startDaemon();
  await page.goto(await bare.link());
  await expect(page.getByText("Jobs are not being saved")).toBeVisible();
});

test("a job that does not exist is said not to", async ({ page, site, tolerated }) => {
  tolerated.push(/status of 404/);
  await page.goto(`${site.url}#/jobs/j-missing%`);
  await expect(page.locator(".notice")).toContainText("j-missing%");
});

test("the theme follows the system until one is chosen, and nothing overflows a phone", async ({ page, site }) => {
  const long = "a-very-long-name-".repeat(11);
  const { id } = await site.run(`--name ${long} --label ${long}=${long} --limit 20M --on-limit alert`, hog("-b 40"));
  const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  await page.setViewportSize({ width: 340, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  await page.goto(await site.link());
  await expect(region(page, "Open alerts")).toBeVisible();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  expect(await overflow()).toBeLessThanOrEqual(0);

  await button(page, "Use the light theme").click();
  await page.goto(`${site.url}#/jobs/${id}`);
  await page.reload();
  await expect(region(page, "Options")).toBeVisible();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "light");
  expect(await overflow()).toBeLessThanOrEqual(0);
});
