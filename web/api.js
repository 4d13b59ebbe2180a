// Calls to the daemon, and the token that they carry. Every address is relative, for the sake of proxies.

const PATIENCE_MS = 20_000;
// Several daemons may be behind one proxy.
const TOKEN_KEY = `leakbrake token ${location.pathname}`;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {string | null} */
let token = null;
try {
  token = sessionStorage.getItem(TOKEN_KEY);
} catch {
  // With storage blocked, a token lasts until the page is reloaded.
}

export function hasToken() {
  return token !== null;
}

/** @param {string | null} value */
export function setToken(value) {
  token = value;
  try {
    if (value === null) sessionStorage.removeItem(TOKEN_KEY);
    else sessionStorage.setItem(TOKEN_KEY, value);
  } catch {
    // As above.
  }
}

/** Moves a token out of the address, where it would be seen and copied. Returns whether there was one. */
export function takeTokenFromAddress() {
  const [route, query] = location.hash.split("?");
  const offered = new URLSearchParams(query).get("token");
  if (offered === null) return false;
  history.replaceState(null, "", route);
  // A mangled one must still make a valid header, so that the daemon can say what is wrong.
  setToken(offered.replace(/\W/g, "_").slice(0, 256) || null);
  return true;
}

/**
 * Throws a Refusal for any answer but success.
 * @param {string} method
 * @param {string} path below api/v1/
 * @param {{body?: object, signal?: AbortSignal}} [options]
 */
export async function call(method, path, { body, signal = AbortSignal.timeout(PATIENCE_MS) } = {}) {
  const headers = new Headers();
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (body) headers.set("Content-Type", "application/json");
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers,
    signal,
    body: body && JSON.stringify(body),
    cache: "no-store",
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Refusal(response.status, reply?.error?.message ?? `the server answered with status ${response.status}`);
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message : "the daemon did not answer";
}
