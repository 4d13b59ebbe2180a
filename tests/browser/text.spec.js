// What users write stays text. The fixtures fail a test whose page runs a script of theirs.

import { button, expect, inked, region, row, test } from "./fixtures.js";
import { trainer } from "./jobs.js";
import { hog } from "./site.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const NAME = `${MARKUP}"'</script><!--\n\x1b[31m\u202e@REPORT@$&`;
const SHOWN = `${MARKUP}"'</script><!--\\n\\x1b[31m\\u202e@REPORT@$&`;

async function expectOnlyText(page) {
  await expect(page.locator("main img, main script, [onerror]")).toHaveCount(0);
  const unseen = await page.evaluate(() => {
    const titles = [...document.querySelectorAll("[title], [aria-label]")].map((each) => each.title + each.ariaLabel);
    return [document.title, document.querySelector("main").textContent, ...titles].join("").match(/[\p{Cc}\u202e]/gu);
  });
  expect(unseen).toBeNull();
}

async function expectJobPage(page) {
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(SHOWN);
  await expect(page.locator(".about")).toContainText(`note=${SHOWN}`);
  await expect(region(page, "Options")).toContainText(`'${MARKUP}"`);
  await expect(region(page, "Cause").locator("figcaption")).toContainText(`${MARKUP}.py:12`);
  await expect(region(page, "Cause").locator("mark").first()).toContainText(`# ${MARKUP}</script>`);
  expect(await page.title()).toContain(SHOWN);
  await region(page, "Host memory").getByRole("application").hover();
  await expectOnlyText(page);
}

test("names, labels, commands and source lines stay text, live and in a report", async ({ page, site }) => {
  site.write("leak", "");
  const command = [...trainer(site, { name: `${MARKUP}.py`, comment: `${MARKUP}</script>` }), NAME];
  const flags = ["--name", NAME, "--label", `note=${NAME}`, "--on-limit", "alert"];
  const { id } = await site.run(flags, command);
  await page.goto(await site.link(id));
  await button(page, "Find the cause").click();
  await expectJobPage(page);

  await site.call("set", id, "--limit", "10M");
  await page.getByRole("link", { name: "All jobs" }).click();
  await expect(region(page, "Open alerts")).toContainText(MARKUP);
  await expect(region(page, "Host memory").getByRole("link")).toHaveText(SHOWN);
  await expect(row(page, SHOWN)).toContainText(`note=${SHOWN}`);
  await expectOnlyText(page);

  await row(page, SHOWN).getByRole("link").click();

  await button(page, "Stop").click();
  await expect(page.getByRole("dialog").getByRole("heading")).toHaveText(`Stop ${SHOWN}?`);
  await expectOnlyText(page);
  await button(page, "Stop the job").click();
  await site.waitFor(id, (job) => job.state === "finished");
  await page.goBack();
  await expect(region(page, "Finished jobs").getByRole("link")).toHaveText(SHOWN);
  await expect(row(page, SHOWN)).toContainText(`${MARKUP}.py:12`);
  await expectOnlyText(page);

  await page.goto(`file://${site.write("report.html", await site.call("export", "--html", id))}`);
  await expectJobPage(page);
});

test("the report of run is whole without a daemon or a network", async ({ page, site }) => {
  const run = await site.run("--name batch --limit 60M --report report.html", hog("-b 10 -r 25"));
  expect(await run.status).toBe(124);
  await site.stopDaemon();
  const requests = [];
  page.on("request", (request) => /^(blob|data):/.test(request.url()) || requests.push(request.url()));
  const address = `file://${site.directory}/report.html`;
  await page.goto(address);
  await expect(region(page, "Verdict")).toContainText("It was ended at its limit");
  await expect(region(page, "Events")).toContainText("terminate");
  const chart = region(page, "Host memory");
  expect(await inked(chart, "--c0")).toBeGreaterThan(300);
  expect(await inked(chart, "--bad")).toBeGreaterThan(300);
  await expect(page.getByRole("button", { name: /Pause|Stop|Mute|Raise/ })).toHaveCount(0);
  await expect(page.getByRole("link")).toHaveCount(0);
  expect(requests).toEqual([address]);
});
