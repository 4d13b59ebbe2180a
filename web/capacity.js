// Who holds the machine's memory, and each GPU's.

import { h } from "./dom.js";
import { known, sentence, several, size } from "./format.js";
import { jobAddress, percent } from "./widgets.js";

const COLOURS = 6;

/** @typedef {{key: string, name: string, bytes: Figure, look: string, job?: Brief}} Share */

/** A job keeps its colour for as long as it is shown. @type {Map<string, number>} */
let colours = new Map();

/**
 * What each job holds outside the jobs inside it, largest first.
 * @param {Brief[]} jobs
 * @param {(job: Brief) => Figure | undefined} held undefined if it has no part in this memory
 */
export function ownShares(jobs, held) {
  const shares = new Map(
    jobs.filter((job) => held(job) !== undefined).map((job) => [job.id, { job, bytes: held(job) ?? null }]),
  );
  for (const { job } of shares.values()) {
    const parent = shares.get(job.parent_id ?? "");
    if (parent && known(parent.bytes)) parent.bytes = Math.max(parent.bytes - (held(job) ?? 0), 0);
  }
  return [...shares.values()].sort((a, b) => (b.bytes ?? -1) - (a.bytes ?? -1));
}

/** @param {{bytes: Figure}[]} shares */
function sum(shares) {
  return shares.reduce((total, share) => total + (share.bytes ?? 0), 0);
}

/** Unlike others in its bar, and if it can be, unlike those in other bars. @param {string[]} ids @param {Map<string, number>} given */
function chooseColours(ids, given) {
  /** @type {Map<number, string>} */
  const taken = new Map();
  for (const id of ids) {
    const colour = given.get(id) ?? colours.get(id);
    if (colour !== undefined && !taken.has(colour)) taken.set(colour, id);
  }
  const chosen = new Map([...taken].map(([colour, id]) => [id, colour]));
  for (const id of ids) {
    const free = [...Array(COLOURS).keys()].filter((colour) => ![...chosen.values()].includes(colour));
    if (!chosen.has(id)) chosen.set(id, free.find((colour) => ![...given.values()].includes(colour)) ?? free[0]);
    if (!given.has(id)) given.set(id, chosen.get(id) ?? 0);
  }
  return chosen;
}

/**
 * @param {ReturnType<typeof ownShares>} owned
 * @param {Figure} used by all processes
 * @param {boolean} blind the jobs' part in that cannot be told
 * @param {Map<string, number>} given
 * @returns {Share[]}
 */
function split(owned, used, blind, given) {
  const counted = owned.filter((share) => share.bytes);
  const unknown = owned.filter((share) => !known(share.bytes));
  const [named, rest] = [counted.slice(0, COLOURS), counted.slice(COLOURS)];
  const chosen = chooseColours(
    named.map((share) => share.job.id),
    given,
  );
  /** @type {Share[]} */
  const shares = named.map(({ job, bytes }) => ({
    key: job.id,
    name: job.name,
    bytes,
    job,
    look: `c${chosen.get(job.id)}`,
  }));
  if (rest.length) shares.push({ key: "rest", name: several(rest.length, "more job"), bytes: sum(rest), look: "rest" });
  if (unknown.length) {
    const name = unknown.length === 1 ? unknown[0].job.name : several(unknown.length, "job");
    shares.push({ key: "unknown", name, bytes: null, look: "unknown" });
  }
  const name = blind || unknown.length ? "Not attributed" : "Other processes";
  shares.push({ key: "other", name, bytes: known(used) ? Math.max(used - sum(counted), 0) : null, look: "other" });
  return shares;
}

/** @param {{title: string, detail: Child, total: Figure, used: Figure, shares: Share[], notes: (string | null | undefined)[]}} pool */
function viewPool({ title, detail, total, used, shares, notes }) {
  // Jobs' footprints include what is swapped out, so they may add up to more than the machine.
  const whole = Math.max(total ?? 0, sum(shares));
  const parts = shares.map(({ key, name, bytes, look }, index) => {
    if (!bytes) return null;
    const props = { key, class: look, title: `${name}: ${size(bytes)}`, style: { width: percent(bytes / whole) } };
    return h("span", props, shares[index].job && bytes / whole > 0.1 && name);
  });
  const legend = shares.map(({ key, name, bytes, look, job }) =>
    h(
      "li",
      { key },
      h("span.swatch", { class: look }),
      job ? h("a.name", { href: jobAddress(job.id), title: name }, name) : h("span.name", null, name),
      h("span.figure", null, size(bytes)),
    ),
  );
  return h(
    "section.card.pool",
    { key: title, "aria-label": title },
    h(
      "header",
      null,
      h("h2", null, title),
      h("span.detail", null, detail),
      h("span.total", null, h("strong", null, size(used)), known(total) && ` of ${size(total)}`),
    ),
    h("div.stack", { class: !known(used) && "unknown", "aria-hidden": "true" }, known(total) && parts),
    h("ul.shares", null, legend),
    [...new Set(notes)].map((note) => note && h("p.note", null, sentence(note))),
  );
}

/** @param {Figure} total @param {Figure} free */
function inUse(total, free) {
  return known(total) && known(free) ? total - free : null;
}

/** @param {Machine} machine @param {Brief[]} jobs that are running */
export function viewCapacity(machine, jobs) {
  /** @type {Map<string, number>} */
  const given = new Map();
  const {
    total_bytes: total,
    available_bytes: available,
    swap_used_bytes: swapped,
    swap_free_bytes: swapFree,
  } = machine.memory;
  const used = inUse(total, available);
  const reserve = known(available) ? Math.min(machine.memory.reserve_bytes ?? 0, available) : null;
  const swap = known(swapped) && known(swapFree) ? swapped + swapFree : null;
  const host = viewPool({
    title: "Host memory",
    detail: swap === 0 ? "no swap" : swap ? `swap ${size(swapped)} of ${size(swap)}` : "swap unknown",
    total,
    used,
    shares: [
      ...split(
        ownShares(jobs, (job) => job.mem_bytes),
        used,
        false,
        given,
      ),
      { key: "free", name: "Free", bytes: inUse(available, reserve), look: "free" },
      { key: "reserve", name: "Reserve", bytes: known(machine.memory.reserve_bytes) ? reserve : null, look: "reserve" },
    ],
    notes: [machine.gpus.length ? machine.gpus_unavailable : null],
  });
  const gpus = machine.gpus.map((gpu) => {
    const busy = known(gpu.utilisation_ratio) && `${Math.round(100 * gpu.utilisation_ratio)}% busy`;
    const held = inUse(gpu.total_bytes, gpu.free_bytes);
    return viewPool({
      title: `GPU ${gpu.device}`,
      detail: [busy, gpu.model].filter(Boolean).join(" · "),
      total: gpu.total_bytes,
      used: held,
      shares: [
        ...split(
          ownShares(jobs, (job) => job.gpus[gpu.device]),
          held,
          Boolean(gpu.processes_unavailable),
          given,
        ),
        { key: "free", name: "Free", bytes: gpu.free_bytes, look: "free" },
      ],
      notes: [gpu.unavailable, gpu.processes_unavailable],
    });
  });
  colours = given;
  return h("div.pools", null, host, gpus);
}
