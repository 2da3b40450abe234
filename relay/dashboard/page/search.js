// @ts-check
// What a search finds: all three kinds side by side, or one kind in pages.

import { changed, here } from "./address.js";
import { findAccounts, findMachines, findMoves } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { accountRow, choice, emptyRow, list, machineRow, moreRow, moveRow, pagesRow, section } from "./parts.js";

/** @import {Child} from "./dom.js" */
/** @import {Address} from "./address.js" */
/** @import {Move, Paging} from "./api.js" */
/** @import {View} from "./main.js" */

const beside = 8; // rows of a list that stands beside the moves

/** @type {(text: string, found: Paging) => Child[]} */
const title = (text, { matched }) => [text, " ", h("span.muted", {}, count(matched))];

/** @type {(found: Paging & {moves: Move[]}, now: number) => Element} */
export function movesSection(found, now) {
  const { q, only, account } = here();
  const filter = choice("Outcome", "only", only, { "": "All", open: "Not ended", given_back: "Given back", failed: "Failed" });
  return section("found-moves", title(account && q ? `Moves with “${q}”` : "Moves", found), filter,
    list(...found.moves.map((move) => moveRow(move, now)), pagesRow(found),
      found.moves.length === 0 && emptyRow(q || only ? "No move of the last 30 days matches." : "No move in the last 30 days.")));
}

/** @type {(view: string, text: string, found: Paging, rows: Element[]) => Element} */
function directorySection(view, text, found, rows) {
  const shown = here().view === view
    ? [...rows, pagesRow(found)]
    : [...rows.slice(0, beside), found.matched > beside && moreRow(`All ${count(found.matched)}`, changed({ view, only: "" }))];
  return section(`found-${view}`, title(text, found), false, list(...shown, rows.length === 0 && emptyRow("None matches.")));
}

/** @type {(address: Address) => Promise<View>} */
export async function searchView({ q, view, only, after }) {
  const query = { q, after: view ? after : "" };
  /** @param {string} kind */
  const wants = (kind) => !view || view === kind;
  const [accounts, machines, moves] = await Promise.all([
    wants("accounts") && findAccounts(query), wants("machines") && findMachines(query), wants("moves") && findMoves({ q, only, after }),
  ]);
  return (now) => {
    const side = [
      accounts && (view !== "" || accounts.matched > 0) && directorySection("accounts", "Accounts", accounts, accounts.accounts.map(accountRow)),
      machines && (view !== "" || machines.matched > 0) &&
        directorySection("machines", "Machines", machines, machines.machines.map((machine) => machineRow(machine, now))),
    ].filter(Boolean);
    const main = moves && movesSection(moves, now);
    if (!main || side.length === 0) return [...side, main];
    return [h("div.columns", {}, h("div.column", {}, ...side), h("div.column.wide", {}, main))];
  };
}
