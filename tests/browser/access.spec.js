import http from "node:http";
import { button, expect, region, row, test, tile } from "./fixtures.js";
import { hog } from "./site.js";

const CONNECTION_ERRORS = /net::ERR_(CONNECTION|INCOMPLETE|EMPTY)|status of 50[23]/;

function linkState(page) {
  return page.locator(".bar").getByRole("status");
}

/** Serves the daemon under /tools/memory/, and nothing else. */
async function startProxy(site) {
  const proxy = { strays: [] };
  proxy.server = http.createServer((request, response) => {
    const path = request.url.replace(/^\/tools\/memory\//, "/");
    if (path === request.url) {
      proxy.strays.push(path);
      return response.writeHead(404).end();
    }
    const { method, headers } = request;
    const onward = http.request({ host: "127.0.0.1", port: site.port, path, method, headers }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers);
      reply.on("error", () => response.destroy()).pipe(response);
    });
    response.on("close", () => onward.destroy());
    request.pipe(onward.on("error", () => response.destroy()));
  });
  await new Promise((resolve) => proxy.server.listen(0, "127.0.0.1", resolve));
  proxy.url = `http://127.0.0.1:${proxy.server.address().port}/tools/memory/`;
  return proxy;
}

test("the token leaves the address, is sent only as a header, and survives a reload", async ({ page, site }) => {
  const { id } = await site.run("", hog());
  const { url, token } = await site.json("dashboard", id);
  const addresses = [];
  page.on("request", (request) => addresses.push(request.url().split("#")[0]));
  await page.goto(url);
  await expect(button(page, "Pause")).toBeVisible();
  expect(page.url()).toBe(`${site.url}#/jobs/${id}`);
  await page.reload();
  await expect(button(page, "Pause")).toBeVisible();
  expect(addresses.filter((address) => address.includes(token) || !address.startsWith(site.url))).toEqual([]);
  expect(JSON.stringify(await page.context().storageState())).not.toContain(token);
});

test("without a token there are figures but no details, until a link is pasted", async ({ page, site }) => {
  const { id } = await site.run("--name large --label hidden=yes --limit 20M --on-limit alert", hog("-b 40"));
  await page.goto(site.url);
  await expect(region(page, "Open alerts")).toContainText("large has reached its limit");
  await expect(button(page, "Mute")).toHaveCount(0);
  await row(page, "large").getByRole("link").click();
  await expect(tile(page, "Host memory")).toHaveText(/^4\d(\.\d)? MiB$/);
  await expect(region(page, "Host memory").locator(".readout")).toContainText(/Footprint 4\d/);
  await expect(page.getByText("read-only summary")).toBeVisible();
  await expect(page.getByRole("button", { name: /Pause|Stop|Mute|Raise/ })).toHaveCount(0);
  await expect(page.locator("body")).not.toContainText(/hidden=yes|-b 40/);

  await page.goto(await site.link(id)); // only the fragment changes
  await expect(button(page, "Pause")).toBeVisible();
  await expect(page.getByText("hidden=yes")).toBeVisible();
  expect(page.url()).not.toContain("token");
});

test("a token that has expired or is unknown is dropped for the summary", async ({ page, site, tolerated }) => {
  tolerated.push(/status of 401/);
  await site.run("--name plain", hog());
  await page.goto(`${site.url}#/?token=${"0".repeat(64)}`);
  await expect(page.getByText("Your link no longer works")).toBeVisible();
  await expect(row(page, "plain")).toBeVisible();
  expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
});

test("a private daemon shows nothing without a token", async ({ page, bare, tolerated }) => {
  tolerated.push(/status of 401/);
  await bare.run("--name secret", hog());
  const link = await bare.link();
  await page.goto(link.split("#")[0]);
  await expect(page.getByRole("heading", { name: "This dashboard needs a link" })).toBeVisible();
  await expect(page.locator(".notice")).toContainText("one user's own. If that is not you, ask them for a report");
  await expect(page.locator("body")).not.toContainText("secret");
  await page.goto(link);
  await expect(row(page, "secret")).toBeVisible();
});

test("a lost daemon is shown, and the page recovers without the token that died with it", async ({
  page,
  site,
  tolerated,
}) => {
  tolerated.push(CONNECTION_ERRORS, /status of 401/);
  const { id } = await site.run("--name survivor", hog("-b 30"));
  await page.goto(await site.link(id));
  await expect(button(page, "Pause")).toBeVisible();
  await site.stopDaemon();
  await expect(linkState(page)).toHaveText("Disconnected");
  await expect(page.getByRole("alert")).toContainText(/The connection is lost.*These figures are from/);
  await expect(page.getByRole("heading", { name: "survivor" })).toBeVisible();

  await site.startDaemon();
  await expect(linkState(page)).toHaveText("Live");
  await expect(page.getByText("Your link no longer works")).toBeVisible();
  await expect(tile(page, "Host memory")).toHaveText(/^3\d/);
  await expect(page.getByRole("alert")).toHaveCount(0);
  await expect(button(page, "Pause")).toHaveCount(0);
  await page.goto(await site.link(id));
  await expect(button(page, "Pause")).toBeVisible();
  await expect(page.getByText("Your link no longer works")).toHaveCount(0);
});

test("it works under a proxy's sub-path, and outlasts the proxy's absence", async ({ page, site, tolerated }) => {
  tolerated.push(CONNECTION_ERRORS);
  const { id } = await site.run("--name behind", hog());
  const { server, url, strays } = await startProxy(site);
  const { port } = server.address();
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  try {
    await page.goto((await site.link()).replace(site.url, url));
    await row(page, "behind").getByRole("link").click();
    await expect(region(page, "Host memory").locator("canvas").first()).toBeVisible();
    await close();
    await expect(linkState(page)).toHaveText("Disconnected");
    server.listen(port, "127.0.0.1");
    await expect(linkState(page)).toHaveText("Live");
    await button(page, "Pause").click();
    await site.waitFor(id, (job) => job.state === "paused");
    expect([page.url(), strays]).toEqual([`${url}#/jobs/${id}`, []]);
  } finally {
    await close();
  }
});
