// Every test has a site, and fails if its page logs an error or breaks the content security policy.

import { test as base, expect } from "@playwright/test";
import { Site } from "./site.js";

export { expect };

export const test = base.extend({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
  bare: async ({}, use) => {
    const site = new Site();
    await use(site);
    await site.close();
  },

  site: async ({ bare }, use) => {
    await bare.startDaemon();
    await use(bare);
  },

  /** Patterns of the failed requests that a test brings about. Chromium logs each as an error. */
  tolerated: async ({ bare }, use) => {
    void bare; // so that the page is closed before the daemon goes
    await use([]);
  },

  page: async ({ page, tolerated }, use) => {
    const complaints = [];
    page.on("console", (message) => ["error", "warning"].includes(message.type()) && complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(error.stack));
    page.on("dialog", (dialog) => complaints.push(`a script opened a dialog: ${dialog.message()}`) && dialog.dismiss());
    await page.addInitScript(() =>
      addEventListener("securitypolicyviolation", (event) => console.error(`CSP: ${event.violatedDirective}`)),
    );
    await use(page);
    const unexpected = complaints.filter((text) => !tolerated.some((pattern) => pattern.test(text)));
    expect(unexpected).toEqual([]);
  },
});

export function region(page, name) {
  return page.getByRole("region", { name, exact: true });
}

export function button(scope, name) {
  return scope.getByRole("button", { name, exact: true });
}

export function row(page, name) {
  return page.getByRole("row").filter({ has: page.getByRole("link", { name, exact: true }) });
}

/** The figure under a title at the top of a job's page. */
export function tile(page, title) {
  return page
    .locator(".tile")
    .filter({ has: page.getByText(title, { exact: true }) })
    .locator(".value");
}

/** Waits until a job's page has been through two live updates. */
export async function liveUpdates(page) {
  const age = page.getByText(/^watched for /);
  for (let update = 0; update < 2; update++) await expect(age).not.toHaveText(await age.textContent());
}

/** How many pixels of a chart have the colour of this custom property. */
export function inked(chart, property) {
  return chart
    .locator("canvas")
    .first()
    .evaluate((canvas, name) => {
      const hex = getComputedStyle(canvas).getPropertyValue(name).trim();
      const colour = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
      copy.drawImage(canvas, 0, 0);
      const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
      let found = 0;
      for (let at = 0; at < data.length; at += 4)
        if (data[at + 3] > 128 && colour.every((value, channel) => Math.abs(data[at + channel] - value) < 12)) found++;
      return found;
    }, property);
}

/** Records the text that is drawn on canvases. Returns a function that gives it. */
export async function watchCanvasText(page) {
  await page.addInitScript(() => {
    const { fillText } = CanvasRenderingContext2D.prototype;
    window.drawnTexts = new Set();
    CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
      window.drawnTexts.add(text);
      fillText.call(this, text, ...place);
    };
  });
  return () => page.evaluate(() => [...window.drawnTexts].join("\n"));
}
