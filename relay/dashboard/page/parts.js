// @ts-check
// What the views are built from: sections, lists and their rows.

import { changed, here, to } from "./address.js";
import { h } from "./dom.js";
import { age, bytes, count, duration, plural, short, sum } from "./format.js";

/** @import {Child} from "./dom.js" */
/** @import {Account, Ended, Member, Move, Owner, Paging, Spent, Unsettled} from "./api.js" */

/** @type {(id: string, title: Child[], aside: Child, body: Element) => Element} */
export const section = (id, title, aside, body) =>
  h("section", { id, "data-key": id }, h("div.heading", {}, h("h2", {}, ...title), aside), body);

/** @type {(...rows: Child[]) => Element} */
export const list = (...rows) => h("ul.card.list", {}, ...rows);

/** @type {(text: string, command?: string) => Element} */
export const emptyRow = (text, command) => h("li.empty", {}, text, command && h("pre", {}, command));

/** @type {(text: string, href: string) => Element} */
export const moreRow = (text, href) => h("li.more", { "data-key": "more" }, h("a", { href }, text));

/** The links to other pages of a list. @type {(paging: Paging) => Child} */
export const pagesRow = ({ next }) =>
  Boolean(next || here().after) && h("li.more", { "data-key": "pages" },
    h("span", {}, here().after && h("a", { href: changed({}) }, "First page")),
    next && h("a", { href: changed({ after: next }), rel: "next" }, "Next page"));

/** Links that set one part of the address. @type {(label: string, part: string, chosen: string, options: Record<string, string>) => Element} */
export const choice = (label, part, chosen, options) =>
  h("nav.choice", { "aria-label": label }, ...Object.entries(options).map(([value, text]) =>
    h("a", { href: changed({ [part]: value }), "aria-current": String(value === chosen) }, text)));

/** @type {(tone: string) => Element} */
export const dot = (tone) => h(`span.dot.${tone}`);

/** @type {(owner: Owner) => string} */
export const ownerName = ({ label, account }) => label || `Account ${short(account)}`;

/** @type {(move: Move) => Child[]} */
export const route = (move) => [move.from, h("span.arrow", { role: "img", "aria-label": "to" }, " → "), move.to];

/** The class of a move's colour. @param {Move} move */
export function toneOf(move) {
  if ("endedAt" in move) return move.failed ? "failed" : move.state;
  return move.cause && move.cause !== "slow" ? "stalled" : move.phase;
}

/** Whether pages are on their way, or the move is between two passes. @param {Unsettled} move */
export const isUnderWay = (move) => toneOf(move) !== "stalled" && move.standing !== "parked" && move.standing !== "decided";

/** All three count the pass's own bytes, before compression. @param {Unsettled} move */
export const pace = ({ done, total, pace, leftMs }) => ({
  amount: total > 0 && `${bytes(done)} of ${bytes(total)}`,
  rate: pace > 0 && `${bytes(pace)}/s`,
  left: leftMs !== undefined && `${age(Math.max(leftMs, 1000))} left`,
});

/** @param {Unsettled} move */
export function progressBar(move) {
  const passDone = ["wait", "finish", "commit"].includes(move.phase) && move.wireBytes > 0;
  const share = move.total > 0 ? Math.min(move.done / move.total, 1) : Number(passDone);
  return h(`progress.${move.phase}`, { max: 1, value: share, "aria-label": "Progress" });
}

/** A bar of where the time went, with only the parts that show takes. @type {(parts: Spent[], show?: (i: number) => boolean) => Element} */
export function phaseBar(parts, show = () => true) {
  const total = sum(parts, (p) => p.ms) || 1;
  let end = 0;
  const shapes = parts.map((p, i) => {
    const width = (100 * p.ms) / total;
    end += width;
    return show(i) && h(`rect.${p.phase}`, { x: `${Math.min(end - width, 99.5)}%`, width: `${Math.max(width, 0.5)}%`, height: "100%" });
  });
  return h("svg.phases", { "aria-hidden": "true" }, ...shapes);
}

/** @type {(move: Move, text: string, note?: Child) => Element} */
const status = (move, text, note) => h("div.status", {}, h("span", {}, dot(toneOf(move)), text), note && h("span.muted", {}, note));

/** @typedef {[detail: Child[], figure: Child, note: Child]} Cells */

/** @type {(move: Unsettled, now: number) => Cells} */
function unsettledCells(move, now) {
  const since = `for ${age(now - move.since)}`;
  if (!isUnderWay(move)) return [[status(move, move.status), h("div.muted.why", {}, move.why)], since, `${bytes(move.wireBytes)} sent`];
  const { amount, rate, left } = pace(move);
  return [[status(move, move.status, amount), progressBar(move)], left || since, rate];
}

/** @type {(move: Ended, now: number) => Cells} */
function endedCells(move, now) {
  const frozen = move.frozenMs !== undefined && `frozen ${duration(move.frozenMs)}`;
  const detail = move.why
    ? [status(move, move.status), h("div.muted.why", {}, move.why)]
    : [status(move, `Landed in ${duration(move.endedAt - move.startedAt)}`, frozen), phaseBar(move.phases)];
  return [detail, `${age(now - move.endedAt)} ago`, `${bytes(move.wireBytes)} sent`];
}

/** @type {(move: Move, now: number) => Element} */
export function moveRow(move, now) {
  const [detail, figure, note] = "endedAt" in move ? endedCells(move, now) : unsettledCells(move, now);
  return h("li.move", { "data-key": move.id },
    h("div", {},
      h("a.cover", { href: to({ move: move.id }) }, ...route(move)),
      h("div.muted", {}, ownerName(move), " · ", h("span.id", {}, short(move.id)))),
    h("div.detail", {}, ...detail),
    h("div.aside", {}, h("div", {}, figure), h("div.muted", {}, note)));
}

/** @type {(key: string, name: Element, note: string, aside: Child) => Element} */
export const itemRow = (key, name, note, aside) =>
  h("li.item", { "data-key": key }, h("div", {}, name, h("div.muted", {}, note)), h("div.aside.muted", {}, aside));

/** A machine's row leads to its moves. @type {(machine: Owner & {name: string}, tone: string) => Element} */
export const machineLink = ({ account, name }, tone) => h("a.cover.machine", { href: to({ account, q: name }) }, dot(tone), name);

/** @type {(machine: Member, now: number, owned?: boolean) => Element} */
export function machineRow(machine, now, owned = true) {
  const { role, version, barred, online, lastSeenAt } = machine;
  const note = [owned && ownerName(machine), role, version].filter(Boolean).join(" · ");
  const offline = lastSeenAt ? `seen ${age(now - lastSeenAt)} ago` : "offline";
  const [tone, state] = barred ? ["bad", "barred"] : online ? ["good", "online"] : ["idle", offline];
  return itemRow(machine.key, machineLink(machine, tone), note, state);
}

/** @param {Account} account */
export function accountRow(account) {
  const { machines, removedAt, parkedBytes } = account;
  const online = machines.filter((machine) => machine.online).length;
  const note = removedAt ? "removed" : `${plural(machines.length, "machine")}, ${count(online)} online`;
  return itemRow(account.account, h("a.cover", { href: to({ account: account.account }) }, ownerName(account)),
    parkedBytes > 0 ? `${note} · ${bytes(parkedBytes)} parked` : note, account.label && h("span.id", {}, short(account.account)));
}
