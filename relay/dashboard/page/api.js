// @ts-check
// The relay's JSON API, and the token that opens it. Times are Unix milliseconds.

/**
 * @typedef {"undecided" | "moving" | "stalled" | "parked" | "decided"} Standing
 * @typedef {{account: string, label?: string}} Owner
 * @typedef {Owner & {id: string, from: string, to: string, state: string, status: string, why?: string,
 *   startedAt: number, frozenAt?: number, bytes: number, wireBytes: number, resumes: number}} Trip
 * @typedef {Trip & {standing: Standing, cause?: string, since: number, phase: string,
 *   done: number, total: number, pace: number, leftMs?: number, parkedUntil?: number}} Unsettled
 * @typedef {{phase: string, at?: number, ms: number}} Spent
 * @typedef {Trip & {reason?: string, failed?: boolean, endedAt: number, frozenMs?: number, phases: Spent[]}} Ended
 * @typedef {Unsettled | Ended} Move
 * @typedef {{on: string, command: string, text: string}} Remedy
 * @typedef {Move & {timeline: Spent[], remedies: Remedy[]}} MoveDetail
 * @typedef {Owner & {name: string, role: string, key: string, online: boolean, barred?: boolean, version?: string, lastSeenAt?: number}} Member
 * @typedef {Owner & {openedAt: number, removedAt?: number, machines: Member[], moves: number, movesLimit: number,
 *   parkedBytes: number, parkedLimit: number}} Account
 * @typedef {{matched: number, next?: string}} Paging
 * @typedef {{id: string, name: string, version: string, startedAt: number, machines: Record<string, number>}} RelayNode
 * @typedef {{at: number, wireBytes: number, standbyBytes: number, landed: number, givenBack: number, failed: number,
 *   froze: number, frozenMeanMs: number, frozenMaxMs: number}} Point
 * @typedef {{stepMs: number, points: Point[]}} Chart
 * @typedef {{tone: string, title: string, text: string}} Headline
 * @typedef {{name: string, level: number, title: string, text: string, only?: string, account?: string}} Problem
 * @typedef {{now: number, url: string, headline: Headline, problems: Problem[], counts: Record<Standing, number>, parkedBytes: number,
 *   accounts: number, machines: number, moves: Unsettled[], recent: Ended[], nodes: RelayNode[], chart: Chart}} Overview
 * @typedef {Owner & {name: string, role: string, node: string, since: number}} Connected
 * @typedef {Record<string, string>} Query
 */

/** The relay does not take the token, or there is none. */
export class Locked extends Error {}

/** The relay has answered with an error, in words for the operator. */
export class Refused extends Error {}

/** A link's token replaces the stored one only once the relay has taken it. */
let offered = "";

/** Moves the token from the link's fragment, which no server sees, out of the address bar. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    offered = token;
    history.replaceState(null, "", location.pathname + location.search);
  }
}

/**
 * @param {string} path
 * @param {Query} query
 * @param {number} timeoutMs
 */
async function get(path, query, timeoutMs = 10_000) {
  for (const token of [offered, sessionStorage.getItem("token")]) {
    if (!token) continue;
    const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
      headers: { Authorization: `Bearer ${encodeURIComponent(token)}` },
      signal: AbortSignal.timeout(timeoutMs),
    });
    if (response.status === 401) {
      if (token === offered) offered = "";
      continue;
    }
    if (!response.ok) throw new Refused(await response.text());
    sessionStorage.setItem("token", token);
    return response.json();
  }
  throw new Locked();
}

/** @type {(range: string) => Promise<Overview>} */
export const getOverview = (range) => get("overview", { range }, 5000);

/** @type {() => Promise<{matched: number, machines: Connected[]}>} */
export const getConnected = () => get("machines", {}, 5000);

/** @type {(id: string) => Promise<MoveDetail>} */
export const getMove = (id) => get("move", { id });

/** @type {(id: string) => Promise<Account>} */
export const getAccount = (id) => get("account", { id });

/** @type {(query: Query) => Promise<Paging & {moves: Move[]}>} */
export const findMoves = (query) => get("moves", query);

/** @type {(query: Query) => Promise<Paging & {accounts: Account[]}>} */
export const findAccounts = (query) => get("search/accounts", query);

/** @type {(query: Query) => Promise<Paging & {machines: Member[]}>} */
export const findMachines = (query) => get("search/machines", query);
