// The overview says what needs attention, and finds it again.

import fs from "node:fs";
import { button, expect, region, row, test } from "./fixtures.js";
import { BUILD, execute, hog } from "./site.js";

const NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

function headline(page) {
  return page.getByRole("heading", { level: 1 });
}

function names(page) {
  return page.getByRole("rowheader").getByRole("link");
}

async function runMany(site, number, prefix = []) {
  const loop = `for i in $(seq ${number}); do "$0" run --quiet --name short -- true; done`;
  expect(await site.start([...prefix, "sh", "-c", loop, `${site.directory}/leakbrake`]).status).toBe(0);
}

/** Another user may not be able to reach the build tree. */
function share(site) {
  fs.chmodSync(site.directory, 0o777);
  fs.copyFileSync(`${BUILD}/leakbrake`, `${site.directory}/leakbrake`);
}

test("the morning after, the top says what died, and the filter finds it", async ({ page, site }) => {
  const jobs = { fine: ["true"], crashed: ["sh", "-c", "kill -SEGV $$"], greedy: ["python3", "-c", "bytes(1 << 50)"] };
  await (
    await site.run("--name fine", jobs.fine)
  ).status;
  await page.goto(await site.link());
  await expect(headline(page)).toHaveText("No job is running");
  for (const name of ["crashed", "greedy"]) await (await site.run(`--name ${name}`, jobs[name])).status;
  await site.run("--name calm", hog());
  await expect(headline(page)).toHaveText("2 jobs did not finish in the last day");
  await expect(page.locator(".headline")).toContainText("greedy ran out of memory on");
  for (const [query, expected] of [
    ["out of memory", ["greedy"]],
    ["outcome:killed", ["crashed"]],
    ["succeeded", ["fine"]],
  ]) {
    await page.getByRole("searchbox").fill(query);
    await expect(names(page)).toHaveText(expected);
  }
});

test("a job over its limit takes the headline and the top, with what it holds now", async ({ page, site }) => {
  const { id } = await site.run("--name large --limit 30M --on-limit alert", hog("-b 60"));
  await site.run("--name younger", hog());
  await page.goto(await site.link());
  await expect(headline(page)).toHaveText("1 job is at its limit");
  await expect(names(page)).toHaveText(["large", "younger"]);
  await expect(row(page, "large")).toContainText("At its limit");
  await site.call("set", id, "--limit", "40M");
  await expect(region(page, "Open alerts")).toContainText(/limit of 40 MiB \(it holds 6\d/);
  await row(page, "large").getByRole("link").click();
  await expect(region(page, "Verdict").locator(".badge").first()).toHaveText("At its limit");
});

test("a dry run past its limit has no time left to announce", async ({ page, site }) => {
  const { id } = await site.run("--name trial --limit 100M --dry-run", hog("-b 10 -r 20"));
  await site.waitFor(id, (job) => job.mem_bytes > job.limit_bytes);
  await page.goto(await site.link());
  await expect(row(page, "trial")).toContainText("At its limit");
  await expect(page.locator(".headline")).not.toContainText("left");
  await site.call("stop", id);
});

test("a long job is first among the finished, and other users' jobs do not push it out", async ({ page, site }) => {
  share(site);
  const long = await site.run("--name long", hog());
  await runMany(site, 205);
  await site.call("stop", long.id);
  await page.goto(await site.link());
  await expect(names(page).first()).toHaveText("long");
  await runMany(site, 205, NOBODY);
  await page.reload();
  await page.getByRole("searchbox").fill("long");
  await expect(names(page)).toHaveText(["long"]);
});

test("a second user sees another's figures, and only their own details and controls", async ({ page, site }) => {
  share(site);
  await site.run("--name roots --label secret=yes", hog());
  await site
    .start([...NOBODY, `${site.directory}/leakbrake`, "run", "--name", "theirs", "sleep", "1000"])
    .says(/watching/);
  const command = [...NOBODY.slice(1), `${site.directory}/leakbrake`, "dashboard", "--json"];
  await page.goto(JSON.parse((await execute(NOBODY[0], command, { env: site.env, cwd: site.directory })).stdout).url);
  await row(page, "roots").getByRole("link").click();
  await expect(page.getByText("read-only summary")).toBeVisible();
  await expect(page.locator("body")).not.toContainText(/secret|Pause/);
  await page.goBack();
  await row(page, "theirs").getByRole("link").click();
  await expect(button(page, "Pause")).toBeVisible();
});

test("jobs of one name, or with a long one, can be told apart", async ({ page, site }) => {
  const twins = [await site.run("--name train.py", hog()), await site.run("--name train.py", hog())];
  await site.run(`--name ${"experiment-".repeat(9)}17`, hog());
  await page.goto(await site.link());
  for (const { id } of twins) await expect(row(page, "train.py").filter({ hasText: id })).toHaveCount(1);
  expect(
    await names(page)
      .first()
      .evaluate((link) => link.scrollWidth - link.clientWidth),
  ).toBe(0);
});

test("the filter takes quotes, leaves ids alone, and lasts with the scroll position", async ({ page, site }) => {
  const ids = [];
  for (let trial = 0; trial < 14; trial++)
    ids.push((await site.run(["--name", `sweep-${trial}`, "--label", `note=a "b" ${trial % 2}`], hog())).id);
  await page.setViewportSize({ width: 1200, height: 400 });
  await page.goto(await site.link());
  for (const [query, expected] of [
    ["sweep 7", ["sweep-7"]],
    [ids[3], ["sweep-3"]],
    ['"b" 12', ["sweep-12"]],
  ]) {
    await page.getByRole("searchbox").fill(query);
    await expect(names(page)).toHaveText(expected);
  }
  await button(page, 'note=a "b" 0').click();
  await expect(names(page)).toHaveCount(7);

  await names(page).last().scrollIntoViewIfNeeded();
  const scrolled = await page.evaluate(() => scrollY);
  expect(scrolled).toBeGreaterThan(100);
  await names(page).last().click();
  await expect(button(page, "Pause")).toBeVisible();
  for (const again of [() => page.goBack(), () => page.reload()]) {
    await again();
    await expect(names(page)).toHaveCount(7);
    await expect.poll(() => page.evaluate(() => scrollY)).toBe(scrolled);
  }
});

test("ranks are listed, and the machine's reserve is announced", async ({ page, bare }) => {
  // Nothing is exhausted: the reserve is larger than what is free, and a dry run touches no job.
  await bare.startDaemon("--reserve", "100%", "--dry-run");
  const launch = `for rank in 0 1; do RANK=$rank LOCAL_RANK=$rank "$0" -b 2$rank & done; wait`;
  const { id } = await bare.run("--name ranks", ["sh", "-c", launch, ...hog()]);
  await page.goto(await bare.link());
  await expect(region(page, "Open alerts")).toContainText(/the machine has only .* free/i);
  await expect(headline(page)).toHaveText(/The machine is out of memory|1 job is at its limit/);
  await page.goto(await bare.link(id));
  await expect(region(page, "Ranks").getByRole("row")).toHaveText([/^Rank/, /^0\d+20/, /^1\d+21/]);
});

test("a private daemon's page says how to come back after a restart", async ({ page, bare, tolerated }) => {
  tolerated.push(/net::ERR_/);
  await bare.run("--name mine", hog());
  await page.goto(await bare.link());
  await expect(row(page, "mine")).toBeVisible();
  bare.sweep();
  await expect(page.getByRole("alert")).toContainText("Run leakbrake dashboard for a new link");
});
