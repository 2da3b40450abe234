// @ts-check
// The verdict at the top, the nodes and the machines.

import { byId, h, render } from "./dom.js";
import { age, bytes, count, plural, sum } from "./format.js";
import { emptyRow } from "./moves.js";

/** @import {Machines, Overview, RelayNode} from "./api.js" */

/** @type {(nodes: RelayNode[], role?: string) => number} */
const online = (nodes, role) => sum(nodes, (node) => (role ? node.machines[role] ?? 0 : sum(Object.values(node.machines), Number)));

// Reasons that say something is broken, rather than that a move was a mistake.
const faults = ["failed", "corrupt", "space", "unauthorized", "expired"];
const faultMs = 15 * 60_000;

/** @type {(overview: Overview) => [tone: string, verdict: string, advice: string]} */
function judge({ ready, counts, moves, recent, nodes, now }) {
  const lately = recent.filter((move) => now - move.endedAt < faultMs);
  const failed = lately.filter((move) => faults.includes(move.reason ?? "")).length;
  if (!ready) return ["bad", "The store is unreachable", "No move can go on through this node, and what it shows may be old."];
  if (counts.undecided > 0) {
    return ["bad", `${plural(counts.undecided, "chat")} frozen and undecided`,
      `The oldest has waited ${age(now - moves[0].since)}. It settles once both its machines are online.`];
  }
  if (failed > 0) return ["warn", `${failed} of the last ${plural(lately.length, "move")} failed`, "Their chats were given back. The reasons are below."];
  if (online(nodes) === 0 && recent.length === 0) return ["idle", "Ready for the first machine", "The relay is up, and nothing is connected to it."];
  return ["good", "All is well", "No chat is stuck, and none of the latest moves has failed."];
}

/** @param {Overview} overview */
export function drawFleet(overview) {
  const { counts, nodes, now } = overview;
  const [tone, verdict, advice] = judge(overview);
  render(byId("verdict"), h(`span.dot.${tone}`), verdict);
  render(byId("advice"), advice);
  render(byId("url"), overview.url);
  document.title = tone === "bad" ? `${verdict} · Baton relay` : "Baton relay";

  /** @type {(name: string, n: number, note: string, tone?: string) => Element} */
  const figure = (name, n, note, tone = "plain") => h(`div.${tone}`, {}, h("dt", {}, name), h("dd.number", {}, count(n)), h("dd.muted", {}, note));
  render(byId("figures"),
    figure("In flight", counts.moving, `${count(counts.stalled)} stalled`),
    figure("Parked", counts.parked, bytes(overview.parkedBytes)),
    figure("Undecided", counts.undecided, counts.undecided ? `for ${age(now - overview.moves[0].since)}` : "none", counts.undecided ? "bad" : "plain"),
    figure("Machines", online(nodes), `${count(online(nodes, "cloud"))} cloud`));

  render(byId("nodes"), ...nodes.map((node) => row(node.name, `${node.version} · up ${age(now - node.startedAt)}`, plural(online([node]), "machine"))),
    nodes.length === 0 && emptyRow("No node can be heard."));
}

/** @type {(name: string, note: string, figure: string, title?: string) => Element} */
const row = (name, note, figure, title = name) =>
  h("li.item", { title }, h("div.route", {}, h("div.names", {}, h("span", {}, name)), h("div.muted.clipped", {}, note)), h("div.aside.muted", {}, figure));

/** @type {(found: Machines, search: string, overview: Overview) => void} */
export function drawMachines({ machines, matched }, search, { now, url, nodes }) {
  const rows = machines.map((m) =>
    row(m.name, nodes.length > 1 ? `${m.role} · on ${m.node}` : m.role, age(now - m.since), `${m.name}\nAccount ${m.account}`));
  render(byId("machines"), ...rows,
    matched > rows.length && emptyRow(`and ${count(matched - rows.length)} more: find them by name`),
    matched === 0 && (search
      ? emptyRow(`No machine online is named like “${search}”.`)
      : emptyRow("None is connected. Get a code here, and join with it on your first machine:", `baton relay invite\nbaton join ${url}`)));
}
