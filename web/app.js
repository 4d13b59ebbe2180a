// The dashboard: its routes, its connection, and what is around each page.

import { Action } from "./action.js";
import { call, shareToken, takeTokenFromAddress } from "./api.js";
import { ComparePage } from "./compare.js";
import { h, render } from "./dom.js";
import { clock, sentence, visible } from "./format.js";
import { LiveJob } from "./live-job.js";
import { OverviewPage } from "./overview.js";
import { follow } from "./stream.js";
import { recall, remember } from "./tab-storage.js";
import { createThemeSwitch } from "./theme.js";
import { banner, icon, notice, prose } from "./widgets.js";

const state = {
  /** @type {Overview | null} */
  overview: null,
  // Each of these is the reason, or empty.
  lost: "",
  locked: "",
  expired: "",
};
const themeSwitch = createThemeSwitch(draw);
const muting = new Action(draw);
/** @type {Muting} */
const mute = {
  isBusy: (alert) => muting.doing === alert.id,
  toggle(alert) {
    const verb = alert.muted ? "unmute" : "mute";
    muting.run(alert.id, `The alert could not be ${verb}d`, async (signal) => {
      const reply = await call("POST", `alerts/${encodeURIComponent(alert.id)}/${verb}`, { signal });
      Object.assign(alert, await reply.json());
    });
  },
};
const overviewPage = new OverviewPage(draw, mute);
/** Null on the overview. @type {LiveJob | ComparePage | null} */
let page = null;
let connection = new AbortController();
/** Until the overview has been drawn, the window's position is not its own. */
let isScrollRestored = false;

function connect() {
  connection.abort();
  connection = new AbortController();
  /** @param {Partial<typeof state>} changes */
  const change = (changes) => {
    Object.assign(state, changes);
    draw();
  };
  follow(
    {
      overview(overview) {
        page?.refresh({ afresh: state.lost !== "" });
        change({ overview, lost: "", locked: "" });
      },
      lost: (lost) => change({ lost }),
      expired(expired) {
        // What the token showed goes with it.
        page?.forget();
        change({ expired, overview: null, lost: "" });
      },
      locked: (locked) => change({ locked, overview: null, lost: "" }),
    },
    connection.signal,
  );
}

/** @param {string} word */
function decode(word) {
  try {
    return decodeURIComponent(word);
  } catch {
    return word;
  }
}

function route() {
  const [, kind, word] = /^#\/(jobs|compare)\/([^/?]+)/.exec(location.hash) ?? [];
  const id = word && decode(word);
  if (id === page?.id) return false;
  page?.close();
  page = !id ? null : kind === "jobs" ? new LiveJob(id, draw, mute) : new ComparePage(id, draw);
  page?.refresh();
  muting.problem = "";
  isScrollRestored = false;
  return true;
}

function focusMain() {
  document.querySelector("main")?.focus({ preventScroll: true });
}

function viewBar() {
  const { overview, lost, locked } = state;
  const [link, word] = lost ? ["bad", "Disconnected"] : overview ? ["good", "Live"] : ["quiet", "Connecting"];
  const who = overview?.caller ? (overview.caller.user ?? `uid ${overview.caller.uid}`) : [icon("lock"), "Read-only"];
  return h(
    "header.bar",
    null,
    h("button.skip", { onclick: focusMain }, "Skip to the content"),
    h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "leakbrake"),
    h("span.host", { title: overview && `leakbrake ${overview.machine.version}` }, overview?.machine.host),
    overview && h("span.caller", null, who),
    !locked && h("span.link", { class: link, role: "status" }, word),
    themeSwitch(),
  );
}

function viewBanners() {
  const { overview, lost, expired } = state;
  const machine = overview?.machine;
  const command = h("code", null, "leakbrake dashboard");
  /** @param {string} text */
  const lead = (text) => [h("strong", null, text), " "];
  const stale = machine && ` These figures are from ${clock(machine.now_unix_s)}.`;
  const outlook = machine?.private
    ? [" If your daemon has restarted or left, this link is over. Run ", command, " for a new link."]
    : " Trying again…";
  return [
    lost && banner("lost", "bad", "warning", lead("The connection is lost."), sentence(lost), stale, outlook),
    muting.viewProblem(),
    expired &&
      overview &&
      banner(
        "expired",
        "warn",
        "lock",
        lead("Your link no longer works,"),
        "so this is the read-only summary. Run ",
        command,
        " for a new one.",
      ),
    machine?.dry_run &&
      banner("dry", "held", "info", lead("Dry run."), "The daemon reports what it would do, and touches no job."),
    machine?.history_unavailable &&
      banner("history", "warn", "warning", lead("Jobs are not being saved."), sentence(machine.history_unavailable)),
    machine?.config_error &&
      banner("config", "warn", "warning", lead("The configuration was not reloaded."), machine.config_error),
  ];
}

function viewPage() {
  const { overview, locked, expired, lost } = state;
  if (locked)
    return notice(
      "lock",
      expired ? "Your link no longer works" : "This dashboard needs a link",
      h("p", null, prose(sentence(expired || locked))),
    );
  if (!overview) return !lost && h("p.waiting", null, "Connecting…");
  return page ? page.view(overview) : overviewPage.view(overview);
}

function draw() {
  const { overview, lost } = state;
  const alerts = overview?.alerts.filter((alert) => !alert.muted).length;
  const names = [page?.title, overview?.machine.host, "leakbrake"].filter(Boolean).join(" · ");
  document.title = visible(`${lost ? "(offline) " : alerts ? `(${alerts}) ` : ""}${names}`);
  render(document.body, viewBar(), h("main", { tabindex: -1, class: lost && "stale" }, viewBanners(), viewPage()));
  page?.drawCharts();
  if (!isScrollRestored && !page && overview) scrollTo(0, Number(recall("scroll")));
  isScrollRestored = Boolean(!page && overview);
}

addEventListener("hashchange", () => {
  if (takeTokenFromAddress()) {
    state.expired = "";
    connect();
  }
  if (!route()) return;
  if (page) scrollTo(0, 0);
  draw();
  focusMain();
});

addEventListener("keydown", (event) => {
  const filter = document.getElementById("filter");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !filter || event.target === filter) return;
  event.preventDefault();
  filter.focus();
});

addEventListener("scroll", () => isScrollRestored && remember("scroll", String(scrollY || "")));

history.scrollRestoration = "manual";
document.body.replaceChildren();
takeTokenFromAddress();
shareToken(() => {
  state.locked = "";
  connect();
});
connect();
route();
draw();
