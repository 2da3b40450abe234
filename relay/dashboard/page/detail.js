// @ts-check
// The views of one move and of one account.

import { changed, to } from "./address.js";
import { findMoves, getAccount, getMove } from "./api.js";
import { h } from "./dom.js";
import { age, bytes, count, date, duration, plural } from "./format.js";
import { dot, emptyRow, isUnderWay, list, machineRow, ownerName, pace, phaseBar, progressBar, route, section, toneOf } from "./parts.js";
import { movesSection } from "./search.js";

/** @import {Child} from "./dom.js" */
/** @import {Address} from "./address.js" */
/** @import {Account, MoveDetail, Remedy} from "./api.js" */
/** @import {View} from "./main.js" */

/** @type {Record<string, string>} */
const stepNames = {
  check: "Check the target",
  copy: "Copy",
  wait: "Wait for the turn",
  freeze: "Send the rest, frozen",
  finish: "Land",
  commit: "Close the source",
  parked: "Parked",
  stalled: "Stalled",
};

/** @type {(name: string, ...value: Child[]) => Child} */
const fact = (name, ...value) => Boolean(value[0]) && h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, ...value));

/** @type {(...facts: Child[]) => Element} */
const factsSection = (...facts) => section("facts", ["Facts"], false, h("dl.card.facts", {}, ...facts));

/** @param {Remedy} remedy */
const remedyRow = ({ on, command, text }) =>
  h("li.remedy", {},
    h("p", {}, "On ", h("strong", {}, on || "the relay")),
    h("p.muted", {}, text),
    h("div.command", {}, h("pre", {}, command), isSecureContext && h("button", { type: "button", "data-copy": command }, "Copy")));

/** @param {MoveDetail} move */
function remediesSection({ remedies, state }) {
  const none = state === "landed" ? "Nothing: the chat has landed." : state === "given_back" ? "Nothing: the chat is where it was." : "Nothing: the move is under way.";
  const blanks = remedies.some(({ command }) => command.includes("CHAT")) && "The relay knows no chat’s name: its owner fills in the capitals.";
  return section("remedies", ["What to do"], h("span.muted", {}, blanks), list(...remedies.map(remedyRow), remedies.length === 0 && emptyRow(none)));
}

/** @param {MoveDetail} move */
const timelineSection = ({ timeline }) =>
  section("timeline", ["Timeline"], false, list(...timeline.map((step, i) =>
    h("li.step", {},
      h("span.muted", {}, step.at !== undefined && date(step.at, true)),
      h("span", {}, stepNames[step.phase] ?? step.phase),
      phaseBar(timeline, (part) => part === i),
      h("span.aside", {}, duration(step.ms))))));

/** @type {(move: MoveDetail, now: number) => Child[]} */
function drawMove(move, now) {
  /** @param {number} [at] */
  const when = (at) => at !== undefined && `${date(at, true)} (${age(now - at)} ago)`;
  const [ended, open] = "endedAt" in move ? [move, undefined] : [undefined, move];
  const flying = open && isUnderWay(open) && open;
  const note = flying ? Object.values(pace(flying)).filter(Boolean).join(" · ") : move.why;
  return [
    h("div.title", { id: "title" },
      h("h2", {}, ...route(move)),
      h("p.state", {}, dot(toneOf(move)), move.status, note && h("span.muted", {}, ` · ${note}`)),
      flying && progressBar(flying)),
    h("div.columns", {},
      h("div.column.wide", {}, remediesSection(move), timelineSection(move)),
      factsSection(
        fact("Owner", h("a", { href: to({ account: move.account }) }, ownerName(move))),
        fact("Move", h("code", {}, move.id)),
        fact("Reason", ended?.reason && h("code", {}, ended.reason)),
        fact("Ordered", when(move.startedAt)),
        fact("Froze", when(move.frozenAt)),
        fact("Ended", when(ended?.endedAt)),
        fact("Frozen for", ended?.frozenMs !== undefined && duration(ended.frozenMs)),
        fact("Kept until", open?.parkedUntil !== undefined && date(open.parkedUntil)),
        fact("Chat", move.bytes > 0 && bytes(move.bytes), h("span.muted", {}, " without its files")),
        fact("Sent", bytes(move.wireBytes), h("span.muted", {}, " compressed, with its files")),
        fact("Resumed", move.resumes > 0 ? plural(move.resumes, "time") : "Never"))),
  ];
}

/** @type {(address: Address) => Promise<View>} */
export async function moveView(address) {
  const move = await getMove(address.move);
  return (now) => drawMove(move, now);
}

/** @type {(name: string, used: number, limit: number, format: (n: number) => string) => Child} */
const quota = (name, used, limit, format) =>
  fact(name, `${format(used)} of ${format(limit)}`, h("progress.copy", { max: limit, value: used, "aria-label": name }));

/** @param {Account} account */
const accountFacts = (account) => factsSection(
  quota("Parked", account.parkedBytes, account.parkedLimit, bytes),
  quota("Open moves", account.moves, account.movesLimit, count),
  fact("Opened", date(account.openedAt)),
  fact("Id", h("code", {}, account.account.replace(/^-+/, ""))));

/** @type {(address: Address) => Promise<View>} */
export async function accountView({ account: id, q, only, after }) {
  const [account, moves] = await Promise.all([getAccount(id), findMoves({ account: id, q, only, after })]);
  const { machines, removedAt } = account;
  const online = machines.filter((machine) => machine.online).length;
  const state = removedAt ? `Removed on ${date(removedAt)}` : `${count(online)} of ${plural(machines.length, "machine")} online`;
  return (now) => [
    h("div.title", { id: "title" }, h("h2", {}, ownerName(account)), h("p.state", {}, dot(online > 0 ? "good" : "idle"), state)),
    h("div.columns", {},
      h("div.column", {},
        !removedAt && section("members", ["Machines"], q && h("a", { href: changed({ q: "" }) }, "Moves of all"),
          list(...machines.map((machine) => machineRow(machine, now, false)))),
        accountFacts(account)),
      h("div.column.wide", {}, movesSection(moves, now))),
  ];
}
