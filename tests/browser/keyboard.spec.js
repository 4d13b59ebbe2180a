import { button, expect, liveUpdates, region, row, test } from "./fixtures.js";
import { makeMonthOld } from "./jobs.js";
import { hog, MIB } from "./site.js";

async function tabTo(page, target) {
  await expect(target).toBeVisible();
  for (let presses = 0; presses < 40; presses++) {
    if (await target.evaluate((element) => element === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  throw new Error(`Tab never reaches ${target}`);
}

test("a job is found and changed by keyboard, through live updates", async ({ page, site }) => {
  const { id } = await site.run("--name alpha --limit 100M", hog());
  await site.run("--name alpine", hog());
  await page.goto(await site.link());
  await expect(row(page, "alpine")).toBeVisible();
  await page.keyboard.type("/al");
  await site.run("--name alps", hog());
  await expect(row(page, "alps")).toBeVisible();
  await page.keyboard.type("p");
  await expect(page.getByRole("searchbox")).toHaveValue("alp");

  // A paused job goes to the top, and takes the focus along.
  const link = row(page, "alpha").getByRole("link");
  await tabTo(page, link);
  await site.call("pause", id);
  await expect(page.getByRole("rowheader").getByRole("link")).toHaveText(["alpha", "alps", "alpine"]);
  await expect(link).toBeFocused();
  await page.keyboard.press("Enter");

  await tabTo(page, button(page, "Resume"));
  await page.keyboard.press("Enter");
  await expect(button(page, "Pause")).toBeFocused();
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  await page.keyboard.type("30");
  await liveUpdates(page);
  await page.keyboard.type("0M\n");
  await expect(button(page, "Raise limit")).toBeFocused();
  expect((await site.json("show", id)).limit_bytes).toBe(300 * MIB);
});

test("a zoom by keys or by dragging is kept through live updates, until it is reset", async ({ page, site }) => {
  const { id } = await site.run("", hog("-b 120"));
  await makeMonthOld(site, id, 120);
  await page.goto(await site.link(id));
  const chart = region(page, "Host memory").getByRole("application");
  const ticks = () => chart.locator(".dygraph-axis-label-x").allTextContents();
  const caption = page.locator("#chart-caption");
  await tabTo(page, chart);
  const whole = await ticks();
  expect(whole.join()).toMatch(/^(\d+ \w{3},?){4,}$/);

  await page.keyboard.type("+++++");
  const zoomed = await caption.textContent();
  expect((await ticks()).join()).toMatch(/\d\d:00/);
  await page.waitForResponse(/\/series\?from_s=/);
  await page.waitForResponse(/\/series/);
  await expect(caption).toHaveText(zoomed);
  await page.keyboard.press("Shift+ArrowLeft");
  await expect(caption).not.toHaveText(zoomed);
  await page.keyboard.press("0");
  expect(await ticks()).toEqual(whole);

  // The made-up month began at 30% of 120 MiB.
  for (let presses = 0; presses < 50; presses++) await page.keyboard.press("ArrowLeft");
  await expect(region(page, "Host memory").locator(".readout")).toContainText(/Footprint 3\d(\.\d)? MiB/);

  const box = await chart.boundingBox();
  await page.mouse.move(box.x + 200, box.y + 40);
  await page.mouse.down();
  await page.mouse.move(box.x + 230, box.y + 40);
  await page.mouse.up();
  expect(await ticks()).not.toEqual(whole);
  await button(page, "Reset").click();
  expect(await ticks()).toEqual(whole);
});
