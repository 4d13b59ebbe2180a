// Light or dark: the system's choice, until the reader makes another.

import { h } from "./dom.js";
import { icon } from "./widgets.js";

const KEY = "leakbrake theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** @type {string | null} */
let chosen = null;
try {
  chosen = localStorage.getItem(KEY);
} catch {
  // With storage blocked, a choice lasts until the page is reloaded.
}

function systemTheme() {
  return systemIsDark.matches ? "dark" : "light";
}

/** @param {string} theme */
function choose(theme) {
  chosen = theme === systemTheme() ? null : theme;
  try {
    if (chosen) localStorage.setItem(KEY, chosen);
    else localStorage.removeItem(KEY);
  } catch {
    // As above.
  }
}

/** Returns the view of its button. @param {() => void} redraw */
export function createThemeSwitch(redraw) {
  const root = document.documentElement.dataset;
  const apply = () => (root.theme = chosen ?? systemTheme());
  const change = () => {
    apply();
    redraw();
  };
  apply();
  systemIsDark.addEventListener("change", change);
  return () => {
    const other = root.theme === "dark" ? "light" : "dark";
    const title = `Use the ${other} theme`;
    const onclick = () => {
      choose(other);
      change();
    };
    return h("button.plain", { title, "aria-label": title, onclick }, icon(other === "dark" ? "moon" : "sun"));
  };
}

/** The value of a custom property, for a canvas. @param {string} name */
export function themeValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
