import { button, expect, inked, region, row, test } from "./fixtures.js";

const TRAIN = `import os, sys, time
kept = []
for step in range(1, 350):
    kept.append(os.urandom(int(sys.argv[1])))
    time.sleep(0.03)
`;

test("two jobs are overlaid by time and by step, under one sentence", async ({ page, site }) => {
  const script = site.write("train.py", TRAIN);
  const before = await site.run("--name before", ["python3", script, "200000"]);
  const after = await site.run("--name after", ["python3", script, "1"]);
  await Promise.all([before.status, after.status]);
  await page.goto(await site.link());
  for (const name of ["after", "before"]) await row(page, name).getByRole("checkbox").check();
  await page.getByRole("link", { name: "Compare 2 jobs" }).click();
  await expect(page.getByText(/^The leak at train.py:4 is gone/)).toBeVisible();
  const chart = region(page, "Memory");
  await expect(chart.locator(".dygraph-axis-label-x").nth(1)).toHaveText(/^\d+ s$/);
  for (const colour of ["--c0", "--c1"]) expect(await inked(chart, colour)).toBeGreaterThan(300);
  await button(page, "Steps").click();
  await expect(chart.locator(".dygraph-axis-label-x").nth(1)).toHaveText(/^\d+0$/);
  await chart.getByRole("img").hover();
  await expect(row(page, "before").getByRole("cell").last()).toHaveText(/^[34]\d(\.\d)? MiB$/);
});
