// The dashboard: its routes, its connection, and what is around each page.

import { call, explain, takeTokenFromAddress } from "./api.js";
import { h, render } from "./dom.js";
import { clock, sentence, visible } from "./format.js";
import { LiveJob } from "./live-job.js";
import { OverviewPage } from "./overview.js";
import { follow } from "./stream.js";
import { createThemeSwitch } from "./theme.js";
import { banner, icon, notice, prose } from "./widgets.js";

const state = {
  /** @type {Overview | null} */
  overview: null,
  // Each of these is the reason, or empty.
  lost: "",
  locked: "",
  expired: "",
  failed: "",
};
const themeSwitch = createThemeSwitch(draw);
const overviewPage = new OverviewPage(draw, mute);
/** @type {LiveJob | null} */
let jobPage = null;
let connection = new AbortController();

/** @param {Alert} alert */
async function mute(alert) {
  try {
    const reply = await call("POST", `alerts/${encodeURIComponent(alert.id)}/${alert.muted ? "unmute" : "mute"}`);
    Object.assign(alert, await reply.json());
    state.failed = "";
  } catch (error) {
    state.failed = explain(error);
  }
  draw();
}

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
        jobPage?.refresh({ afresh: state.lost !== "" });
        change({ overview, lost: "", locked: "" });
      },
      lost: (lost) => change({ lost }),
      expired(expired) {
        // What the token showed goes with it.
        jobPage?.forget();
        change({ expired, overview: null, lost: "" });
      },
      locked: (locked) => change({ locked, overview: null, lost: "" }),
    },
    connection.signal,
  );
}

function routedJob() {
  const word = /^#\/jobs\/([^/?]+)/.exec(location.hash)?.[1];
  try {
    return word && decodeURIComponent(word);
  } catch {
    return word;
  }
}

function route() {
  const id = routedJob();
  if (id === jobPage?.id) return false;
  jobPage?.close();
  jobPage = id ? new LiveJob(id, draw, mute) : null;
  jobPage?.refresh();
  state.failed = "";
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
  const { overview, lost, expired, failed } = state;
  const machine = overview?.machine;
  const command = h("code", null, "leakbrake dashboard");
  /** @param {string} text */
  const lead = (text) => [h("strong", null, text), " "];
  const stale = machine && ` These figures are from ${clock(machine.now_unix_s)}.`;
  return [
    lost && banner("lost", "bad", "warning", lead("The connection is lost."), sentence(lost), stale, " Trying again…"),
    failed && banner("failed", "bad", "warning", prose(sentence(failed))),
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
      h("pre", null, "leakbrake dashboard"),
      h("p", null, "Run that where the jobs are, and open the address that it prints."),
    );
  if (!overview) return !lost && h("p.waiting", null, "Connecting…");
  return jobPage ? jobPage.view(overview) : overviewPage.view(overview);
}

function draw() {
  const { overview, lost } = state;
  const alerts = overview?.alerts.filter((alert) => !alert.muted).length;
  const names = [jobPage?.job?.name, overview?.machine.host, "leakbrake"].filter(Boolean).join(" · ");
  document.title = visible(`${lost ? "(offline) " : alerts ? `(${alerts}) ` : ""}${names}`);
  render(document.body, viewBar(), h("main", { tabindex: -1, class: lost && "stale" }, viewBanners(), viewPage()));
  jobPage?.drawCharts();
}

addEventListener("hashchange", () => {
  if (takeTokenFromAddress()) {
    state.expired = "";
    connect();
  }
  if (!route()) return;
  draw();
  scrollTo(0, 0);
  focusMain();
});

addEventListener("keydown", (event) => {
  const filter = document.getElementById("filter");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !filter || event.target === filter) return;
  event.preventDefault();
  filter.focus();
});

document.body.replaceChildren();
takeTokenFromAddress();
connect();
route();
draw();
