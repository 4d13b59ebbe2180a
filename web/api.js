// Calls to the daemon, and the token that they carry. Every address is relative, for the sake of proxies.

import { recall, remember } from "./tab-storage.js";

const PATIENCE_MS = 20_000;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let token = recall("token");

export function hasToken() {
  return token !== null;
}

/** @param {string | null} value */
export function setToken(value) {
  token = value;
  remember("token", value);
}

/** A tab that is opened from another has no token, so it asks the others for theirs. @param {() => void} received */
export function shareToken(received) {
  const channel = new BroadcastChannel(`leakbrake ${location.pathname}`);
  let isAsking = token === null;
  channel.onmessage = ({ data }) => {
    if (data === null && token !== null) channel.postMessage(token);
    if (typeof data !== "string" || !isAsking || token !== null) return;
    isAsking = false;
    setToken(data);
    received();
  };
  if (isAsking) channel.postMessage(null);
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
