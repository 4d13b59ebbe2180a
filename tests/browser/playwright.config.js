import { BUILD, LAUNCH, PATIENCE_MS } from "./site.js";

export default {
  testMatch: "*.spec.js",
  outputDir: `${BUILD}/tests/browser/results`,
  workers: 1,
  forbidOnly: true,
  reporter: "list",
  timeout: 3 * PATIENCE_MS,
  expect: { timeout: PATIENCE_MS },
  use: { launchOptions: LAUNCH, actionTimeout: PATIENCE_MS, screenshot: "only-on-failure" },
};
