import { expect, region, row, test, tile } from "./fixtures.js";

const DIES = `import time
model = b"x" * (80 << 20)  # <b>the model</b>
cache = []
for step in range(40):
    cache.append(b"y" * (3 << 20))
    time.sleep(0.1)
bytearray(1 << 50)
`;

async function expectDeath(page) {
  await expect(region(page, "Verdict")).toContainText(/Out of memoryIt ran out of memory on \d+ \w+ \d{4} at/);
  await expect(region(page, "Verdict")).toContainText("An allocation of 1 PiB failed");
  await expect(tile(page, "Where")).toHaveText("train.py:7");
  await expect(page.getByRole("img", { name: /stacked by its largest sites: .*train.py:5/ })).toBeVisible();
  for (const title of ["At the peak", "At the end"]) {
    const sites = region(page, title).getByRole("listitem");
    await expect(sites.nth(0)).toContainText(/1\d\d MiBtrain.py:5 cache.append/);
    await expect(sites.nth(1)).toContainText('80 MiBtrain.py:2 model = b"x" * (80 << 20) # <b>the model</b>');
  }
}

test("a death is explained on the overview, the job's page and its report", async ({ page, site }) => {
  const { id } = await site.run("", ["python3", site.write("train.py", DIES)]);
  await site.waitFor(id, (job) => job.state === "finished" && job.source_lines?.[`${site.directory}/train.py:7`]);
  await page.goto(await site.link());
  await expect(row(page, "train.py")).toContainText(/Out of memory.*, after .*train.py:7/);
  await page.getByRole("link", { name: "train.py", exact: true }).click();
  await expectDeath(page);
  await page.goto(`file://${site.write("report.html", await site.call("export", id, "--html"))}`);
  await expectDeath(page);
});
