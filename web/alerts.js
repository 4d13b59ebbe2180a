// The open alerts, worst first.

import { h } from "./dom.js";
import { clock, duration, known, rate, resourceName } from "./format.js";
import { badge, icon, jobAddress, tone } from "./widgets.js";

const LEVELS = ["critical", "urgent", "warning", "info"];
/** @type {Record<string, string>} */
const KINDS = { leak: "is leaking", runaway: "is running away", limit: "has reached its limit" };

/** Muting moves no row, or the next click would hit another. @param {Alert} a @param {Alert} b */
function byUrgency(a, b) {
  return LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level) || a.raised_unix_s - b.raised_unix_s;
}

/** A summary has no message, so one is made from the figures. @param {Alert} alert */
function describe(alert) {
  if (alert.message) return alert.message;
  if (!alert.job_id) return "The machine's memory is down to its reserve";
  const what = KINDS[alert.kind] ?? "has taken the machine's memory down to its reserve";
  const pace = known(alert.rate_per_s) ? ` at ${rate(alert.resource, alert.rate_per_s)}` : "";
  return `${alert.job_name} ${what}${pace}${alert.eta_s ? `; about ${duration(alert.eta_s)} left` : ""}`;
}

/** @param {Alert} alert @param {Muting} mute */
function muteButton(alert, mute) {
  const title = alert.muted ? "Send notices of this alert again" : "Send no more notices of this alert. Actions go on";
  const [shape, word, busyWord] = alert.muted ? ["bell", "Unmute", "Unmuting…"] : ["muted", "Mute", "Muting…"];
  const onclick = (/** @type {MouseEvent} */ event) => event.detail < 2 && mute.toggle(alert);
  return h("button.small", { title, onclick }, icon(shape), mute.isBusy(alert) ? busyWord : word);
}

/**
 * @param {Alert[]} alerts
 * @param {object} options
 * @param {Muting} [options.mute]
 * @param {(alert: Alert) => boolean} [options.mayMute]
 * @param {boolean} [options.brief] on the job's own page, whose headline has said the rest
 * @param {number} [options.most]
 */
export function viewAlerts(alerts, { mute, mayMute = () => true, brief = false, most = Infinity }) {
  const items = alerts
    .toSorted(byUrgency)
    .slice(0, most)
    .map((alert) => {
      const since = `${resourceName(alert.resource, alert.device)}, since ${clock(alert.raised_unix_s)}`;
      const text = alert.job_id ? h("a", { href: jobAddress(alert.job_id) }, describe(alert)) : describe(alert);
      return h(
        "li",
        { key: alert.id, class: alert.muted ? "quiet" : tone(alert.level) },
        badge(alert.level),
        h(
          "p",
          null,
          brief ? `Open ${alert.kind} alert` : text,
          " ",
          h("small", null, since, alert.muted && " · muted"),
        ),
        mute && mayMute(alert) && muteButton(alert, mute),
      );
    });
  return h("ul.alerts", { class: brief && "brief" }, items);
}
