// @ts-check
// The first view: what is going on now.

import { to } from "./address.js";
import { drawCharts } from "./charts.js";
import { byId, h, render } from "./dom.js";
import { age, count, plural, sum } from "./format.js";
import { accountRow, choice, dot, emptyRow, itemRow, list, machineLink, moreRow, moveRow, ownerName, section } from "./parts.js";

/** @import {Account, Connected, Overview, Standing} from "./api.js" */

/** @type {Record<string, string>} */
export const ranges = { "5m": "5 min", "1h": "1 hour", "24h": "24 hours", "30d": "30 days" };

const shown = 6; // rows of a list, whose rest is a link away
const shownRecent = 12;

/** @type {(overview: Overview, standings: Standing[]) => (Element | false)[]} */
function unsettledRows({ moves, counts, now }, standings) {
  const rows = moves.filter((move) => standings.includes(move.standing)).slice(0, shown).map((move) => moveRow(move, now));
  const more = sum(standings, (standing) => counts[standing]) - rows.length;
  return [...rows, more > 0 && moreRow(`${count(more)} more`, to({ view: "moves", only: "open" }))].filter(Boolean);
}

/** @param {Overview} overview */
function recentSection({ recent, now }) {
  const moves = recent.slice(0, shownRecent);
  const phases = new Set(moves.flatMap((move) => (move.why ? [] : move.phases.map((p) => p.phase))));
  const legend = ["check", "copy", "wait", "freeze", "finish", "commit", "parked", "stalled"].filter((phase) => phases.has(phase));
  return section("recent", ["Recent moves"],
    h("ul.legend", { "aria-label": "Phases" }, ...legend.map((phase) => h("li", {}, dot(phase), phase))),
    list(...moves.map((move) => moveRow(move, now)), moves.length > 0
      ? moreRow("All moves", to({ view: "moves" }))
      : emptyRow("No move has ended in the last 30 days. To start one:", "baton move CHAT --to MACHINE")));
}

/** @type {(overview: Overview, connected: Connected[]) => Element} */
function machinesSection({ now, url, nodes, machines }, connected) {
  const rows = connected.slice(0, shown).map((m) => {
    const note = [ownerName(m), m.role, nodes.length > 1 && `on ${m.node}`].filter(Boolean).join(" · ");
    return itemRow(m.account + m.name, machineLink(m, "good"), note, `for ${age(now - m.since)}`);
  });
  return section("online", ["Machines online"], false, machines === 0
    ? list(emptyRow("Get a code here, and join with it on your first machine:", `baton relay invite\nbaton join ${url}`))
    : list(...rows, rows.length === 0 && emptyRow("None."), moreRow(`All machines (${count(machines)})`, to({ view: "machines" }))));
}

/** @param {Overview} overview */
function nodesSection({ nodes, now, url }) {
  const rows = nodes.map((node) => itemRow(node.id, h("div", {}, node.name), `${node.version} · up ${age(now - node.startedAt)}`,
    plural(sum(Object.values(node.machines), Number), "machine")));
  return section("nodes", ["Relay"], h("span.muted", {}, url), list(...rows, rows.length === 0 && emptyRow("No node can be heard.")));
}

/** @type {(overview: Overview, range: string, connected: Connected[], accounts: Account[]) => void} */
export function drawHome(overview, range, connected, accounts) {
  render(byId("undecided"), ...unsettledRows(overview, ["undecided"]));
  byId("undecided").hidden = overview.counts.undecided === 0;
  render(byId("range"), choice("Time range", "range", range, ranges));
  drawCharts(overview.chart);

  const flying = unsettledRows(overview, ["moving"]);
  const waiting = unsettledRows(overview, ["stalled", "parked", "decided"]);
  render(byId("moves"),
    section("flight", ["In flight"], false, list(...flying, flying.length === 0 && emptyRow("Nothing is moving right now."))),
    waiting.length > 0 && section("waiting", ["Parked and waiting"], false, list(...waiting)),
    recentSection(overview));
  render(byId("fleet"),
    nodesSection(overview),
    accounts.length > 0 && section("people", ["Accounts"], false,
      list(...accounts.slice(0, shown).map(accountRow), moreRow(`All accounts (${count(overview.accounts)})`, to({ view: "accounts" })))),
    machinesSection(overview, connected));
}
