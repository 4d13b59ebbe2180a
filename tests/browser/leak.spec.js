import { button, expect, inked, region, row, test, tile, watchCanvasText } from "./fixtures.js";
import { trainer } from "./jobs.js";
import { MIB } from "./site.js";

test("a leak is followed from steady to alert to paused, given room, and resumed", async ({ page, site }) => {
  const drawn = await watchCanvasText(page);
  const { id } = await site.run("--limit 900M --on-limit pause", trainer(site));
  await site.run("--name younger", ["sleep", "1000"]);
  await page.goto(await site.link());
  await expect(row(page, "train.py")).toContainText("Steady");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("No leak found");
  await expect(page.getByRole("rowheader").getByRole("link")).toHaveText(["younger", "train.py"]);

  await test.step("the overview raises the alarm", async () => {
    site.write("leak", "");
    await expect(page.getByRole("heading", { level: 1 })).toHaveText("1 job is leaking");
    await expect(page.getByRole("rowheader").getByRole("link")).toHaveText(["train.py", "younger"]);
    await expect(row(page, "train.py")).toContainText(/Leak\d+ (min|s)\+[\d.]+ GiB\/h\d+ KiB per step/);
    await expect(row(page, "train.py")).toContainText("train.py:12");
    await expect(page).toHaveTitle(/^\(1\) /);
    await region(page, "Open alerts").getByRole("link", { name: "train.py is leaking" }).click();
  });

  await test.step("its page says how long is left, and where", async () => {
    await expect(tile(page, "Time left")).toHaveText(/^\d+ (min|s)$/);
    await expect(tile(page, "Where")).toHaveText("train.py:12");
    await expect(region(page, "Cause").locator("mark").first()).toContainText(/12 +history\.append\(os\.urandom/);
    await expect(region(page, "Cause")).toContainText((await site.json("show", id)).cause.advice);
    await expect.poll(drawn).toMatch(/^Limit 900 MiB$/m);
    await expect.poll(drawn).toMatch(/^\d+ (min|s) left/m);
    await expect.poll(drawn).toMatch(/^leak$/m);
    expect(await inked(region(page, "Host memory"), "--c0")).toBeGreaterThan(100);
    await expect(region(page, "Step time").locator(".readout")).toHaveText(/^Per step [\d.]+ ms$/);
    await button(page, "Steps").click();
    await expect(region(page, "Host memory").locator(".dygraph-axis-label-x").nth(1)).toHaveText(/^[\d,]+00$/);
  });

  await test.step("it is paused at its limit, and cannot simply be resumed", async () => {
    const { mem_bytes: held } = await site.json("show", id);
    await site.call("set", id, "--limit", `${Math.ceil(held / MIB) + 4}M`);
    await expect(page.locator(".named .badge")).toHaveText("Paused");
    await expect(tile(page, "Time left")).toHaveText("None");
    await expect.poll(drawn).toMatch(/^paused$/m);
    await button(page, "Resume").click();
    await expect(page.getByRole("dialog", { name: "Raise the limit" })).toBeVisible();
    await button(page, "Cancel").click();
  });

  await test.step("with a higher limit it goes on", async () => {
    const { step } = await site.json("show", id);
    await button(page, "Raise limit").click();
    await expect(page.getByRole("textbox", { name: "Host memory" })).toHaveValue(/^\d+M$/);
    await page.getByRole("textbox", { name: "Host memory" }).fill("1G");
    await button(page, "Save and resume").click();
    await expect(page.locator(".named .badge")).toHaveText("Running");
    await expect(page.getByRole("dialog")).toHaveCount(0);
    await expect(region(page, "Events")).toContainText("It has a limit of 1 GiB now");
    const job = await site.waitFor(id, (view) => view.step > step + 5);
    expect([job.state, job.limit_bytes]).toEqual(["running", 1024 * MIB]);
  });
});
