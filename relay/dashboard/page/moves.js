// @ts-check
// The lists of moves.

import { byId, h, render } from "./dom.js";
import { age, bytes, count, duration, sum } from "./format.js";

/** @import {Ended, Move, Overview, Standing, Trip} from "./api.js" */

/** @type {Record<string, string>} */
const doings = {
  check: "Checking the target",
  copy: "Copying",
  wait: "Waiting for the turn to end, then freezing",
  freeze: "Frozen, sending the rest",
  finish: "Landing",
  commit: "Closing the source",
  parked: "Parked",
  stalled: "Stalled",
};

/** @type {Record<string, string>} */
const reasons = {
  cancelled: "Cancelled by the person",
  forced: "Taken back by force",
  busy: "The chat was busy",
  no_chat: "The source has no such chat",
  agent: "The target cannot run its agent",
  folder: "The target has no folder for it",
  workspace: "Its uncommitted work cannot be carried",
  exists: "The target has this chat or its name",
  size: "The chat is past a size limit",
  space: "A disk or a quota is full",
  corrupt: "What arrived is not what was sent",
  unauthorized: "A signature does not verify",
  expired: "The order was too old",
  failed: "It failed; the person has the detail",
};

/** @param {Trip} move */
const route = (move) =>
  h("div.route", {},
    h("div.names", {},
      h("span", { title: move.from }, move.from),
      h("span.arrow", { role: "img", "aria-label": "to" }, "→"),
      h("span", { title: move.to }, move.to)),
    h("div.muted.id", { title: `Move ${move.id}\nAccount ${move.account}` }, move.id.slice(0, 8)));

/** @type {(move: Trip, detail: Element[], figure: string, note: string) => Element} */
const row = (move, detail, figure, note) =>
  h("li.move", { "data-key": move.id },
    route(move),
    h("div.detail", {}, ...detail),
    h("div.aside", {}, h("div", {}, figure), h("div.muted", {}, note)));

/** @type {(kind: string, text: string, amount?: string | false) => Element} */
const status = (kind, text, amount) =>
  h("div.status", {}, h(`span.dot.${kind}`), h("span.doing", {}, text), amount && h("span.muted.amount", {}, amount));

/** @param {Trip} move */
const sent = (move) => `${bytes(move.wireBytes)} sent`;

/** @type {(move: Move, now: number) => Element} */
function flyingRow(move, now) {
  const sending = move.total > 0;
  const passDone = ["wait", "finish", "commit"].includes(move.phase) && move.wireBytes > 0;
  const share = sending ? Math.min(move.done / move.total, 1) : Number(passDone);
  const amount = sending && `${Math.floor(100 * share)}% of ${bytes(move.total)}`;
  const detail = [
    status(move.phase, doings[move.phase] ?? move.phase, amount),
    h(`progress.${move.phase}`, { max: 1, value: share, "aria-label": "Progress" }),
  ];
  const time = move.standing === "undecided" ? `frozen ${age(now - move.since)}` : age(now - move.startedAt);
  return row(move, detail, sending ? `${bytes(move.rate)}/s` : sent(move), time);
}

/** @type {(move: Move) => [kind: string, text: string, why: string]} */
function explainWait({ standing, offline, frozenAt, from, to }) {
  const missing = offline.length > 0 && `${offline.join(" and ")} ${offline.length > 1 ? "are" : "is"} offline`;
  switch (standing) {
    case "undecided":
      return ["stalled", frozenAt ? "Frozen" : "Asked to freeze, then silent", missing || "Both are online; the relay keeps trying"];
    case "parked":
      return ["parked", "Parked", `Lands when ${to} wakes`];
    case "decided":
      return ["landed", "Decided", `${from} hears of it when it wakes`];
    default:
      return ["check", "Stalled before the freeze", missing || "The relay keeps trying"];
  }
}

/** @type {(move: Move, now: number) => Element} */
function waitingRow(move, now) {
  const [kind, text, why] = explainWait(move);
  return row(move, [status(kind, text), h("div.muted.why", {}, why)], `for ${age(now - move.since)}`, sent(move));
}

/** Where the time went. @param {Ended} move */
function phaseBar({ phases }) {
  const total = sum(phases, (p) => p.ms) || 1;
  const words = phases.map((p) => `${p.phase} ${duration(p.ms)}`);
  let x = 0;
  const parts = phases.map((p, i) => {
    const width = (100 * p.ms) / total;
    x += width;
    return h(`rect.${p.phase}`, { x: `${x - width}%`, width: `${width}%`, height: "100%" }, h("title", {}, words[i]));
  });
  return h("svg.phases", { role: "img", "aria-label": words.join(", ") }, ...parts);
}

/** @type {(move: Ended, now: number) => Element} */
function endedRow(move, now) {
  const took = duration(move.endedAt - move.startedAt);
  const frozen = move.frozenMs === undefined ? "never frozen" : `frozen ${duration(move.frozenMs)}`;
  const outcome = move.state === "landed"
    ? status("landed", `Landed in ${took}`, frozen)
    : status("given_back", `Given back: ${move.reason}`, reasons[move.reason ?? "failed"]);
  return row(move, [outcome, phaseBar(move)], `${age(now - move.endedAt)} ago`, sent(move));
}

/** @type {(text: string, command?: string) => Element} */
export const emptyRow = (text, command) => h("li.empty", {}, text, command && h("pre", {}, command));

/** @type {(recent: Ended[], now: number) => void} */
function drawRecent(recent, now) {
  const none = emptyRow("No move has ended yet. Each one shows here with where its time went. To start one:",
    "baton move CHAT --to MACHINE");
  render(byId("recent"), ...recent.map((move) => endedRow(move, now)), recent.length === 0 && none);

  const seen = new Set(recent.flatMap((move) => move.phases.map((p) => p.phase)));
  const legend = Object.keys(doings).filter((phase) => seen.has(phase));
  render(byId("legend"), ...legend.map((phase) => h("li", {}, h(`span.dot.${phase}`), phase)));
}

/** @param {Overview} overview */
export function drawMoves({ moves, counts, recent, now }) {
  /** @type {(id: string, standings: Standing[]) => number} */
  const list = (id, standings) => {
    const rows = moves
      .filter((move) => standings.includes(move.standing))
      .map((move) => (move.standing === "moving" || move.total > 0 ? flyingRow : waitingRow)(move, now));
    const total = sum(standings, (standing) => counts[standing]);
    render(byId(id), ...rows,
      total > rows.length && emptyRow(`and ${count(total - rows.length)} newer`),
      total === 0 && emptyRow("Nothing is moving right now."));
    return total;
  };
  byId("undecided").hidden = list("undecided", ["undecided"]) === 0;
  byId("waiting-section").hidden = list("waiting", ["stalled", "parked", "decided"]) === 0;
  list("flight", ["moving"]);
  drawRecent(recent, now);
}
