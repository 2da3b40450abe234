// @ts-check
// The verdict at the top, the nodes and the machines.

import { byId, h, render } from "./dom.js";
import { age, bytes, count, plural, sum } from "./format.js";
import { emptyRow } from "./moves.js";

/** @import {Machines, Overview, RelayNode} from "./api.js" */

/** @type {(node: RelayNode) => number} */
const machinesOn = (node) => sum(Object.values(node.machines), Number);

// Reasons that say something is broken, rather than that a move was a mistake.
const faults = ["failed", "corrupt", "space", "unauthorized", "expired"];
const faultMs = 15 * 60_000;

/** @type {(overview: Overview) => [tone: string, verdict: string, advice: string]} */
function judge({ ready, counts, moves, recent, nodes, now }) {
  const lately = recent.filter((move) => now - move.endedAt < faultMs);
  const failed = lately.filter((move) => faults.includes(move.reason ?? "")).length;
  if (!ready) {
    return ["bad", "The store is unreachable", "No move can go on through this node, and what it shows may be old."];
  }
  if (counts.undecided > 0) {
    return ["bad", `${plural(counts.undecided, "chat")} frozen and undecided`,
      `The oldest has waited ${age(now - moves[0].since)}. It settles once both its machines are online.`];
  }
  if (failed > 0) {
    return ["warn", `${failed} of the last ${plural(lately.length, "move")} failed`,
      "Their chats were given back. The reasons are below."];
  }
  if (sum(nodes, machinesOn) === 0 && recent.length === 0) {
    return ["idle", "Ready for the first machine", "The relay is up, and nothing is connected to it."];
  }
  return ["good", "All is well", "No chat is stuck, and none of the latest moves has failed."];
}

/** @param {Overview} overview */
function drawVerdict(overview) {
  const [tone, verdict, advice] = judge(overview);
  render(byId("verdict"), h(`span.dot.${tone}`), verdict);
  render(byId("advice"), advice);
  document.title = tone === "bad" ? `${verdict} · Baton relay` : "Baton relay";
}

/** @type {(name: string, n: number, note: string, tone?: string) => Element} */
const figure = (name, n, note, tone = "plain") =>
  h(`div.${tone}`, {}, h("dt", {}, name), h("dd.number", {}, count(n)), h("dd.muted", {}, note));

/** @param {Overview} overview */
function drawFigures({ counts, moves, nodes, now, parkedBytes }) {
  const cloud = sum(nodes, (node) => node.machines.cloud ?? 0);
  render(byId("figures"),
    figure("In flight", counts.moving, `${count(counts.stalled)} stalled`),
    figure("Parked", counts.parked, bytes(parkedBytes)),
    counts.undecided > 0
      ? figure("Undecided", counts.undecided, `for ${age(now - moves[0].since)}`, "bad")
      : figure("Undecided", 0, "none"),
    figure("Machines", sum(nodes, machinesOn), `${count(cloud)} cloud`));
}

/** @type {(name: string, note: string, aside: string, title?: string) => Element} */
const row = (name, note, aside, title = name) =>
  h("li.item", { title },
    h("div.route", {}, h("div.names", {}, h("span", {}, name)), h("div.muted.clipped", {}, note)),
    h("div.aside.muted", {}, aside));

/** @param {Overview} overview */
function drawNodes({ nodes, now }) {
  const rows = nodes.map((node) =>
    row(node.name, `${node.version} · up ${age(now - node.startedAt)}`, plural(machinesOn(node), "machine")));
  render(byId("nodes"), ...rows, nodes.length === 0 && emptyRow("No node can be heard."));
}

/** @param {Overview} overview */
export function drawFleet(overview) {
  render(byId("url"), overview.url);
  drawVerdict(overview);
  drawFigures(overview);
  drawNodes(overview);
}

/** @type {(found: Machines, search: string, overview: Overview) => void} */
export function drawMachines({ machines, matched }, search, { now, url, nodes }) {
  const rows = machines.map((m) => {
    const note = nodes.length > 1 ? `${m.role} · on ${m.node}` : m.role;
    return row(m.name, note, age(now - m.since), `${m.name}\nAccount ${m.account}`);
  });
  const none = search
    ? emptyRow(`No machine online is named like “${search}”.`)
    : emptyRow("None is connected. Get a code here, and join with it on your first machine:",
      `baton relay invite\nbaton join ${url}`);
  render(byId("machines"), ...rows,
    matched > rows.length && emptyRow(`and ${count(matched - rows.length)} more: find them by name`),
    matched === 0 && none);
}
