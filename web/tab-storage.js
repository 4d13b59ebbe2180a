// What a tab keeps across a reload. With storage blocked, it keeps nothing.

/** Several daemons may be behind one proxy. @param {string} name */
function keyOf(name) {
  return `leakbrake ${name} ${location.pathname}`;
}

/** @param {string} name */
export function recall(name) {
  try {
    return sessionStorage.getItem(keyOf(name));
  } catch {
    return null;
  }
}

/** @param {string} name @param {string | null} value */
export function remember(name, value) {
  try {
    if (value) sessionStorage.setItem(keyOf(name), value);
    else sessionStorage.removeItem(keyOf(name));
  } catch {
    // It then lasts until the page is reloaded.
  }
}
