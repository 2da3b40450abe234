// @ts-check
// The relay's JSON API, and the token that opens it. Times are Unix milliseconds.

/**
 * @typedef {"undecided" | "moving" | "stalled" | "parked" | "decided"} Standing
 * @typedef {{id: string, account: string, from: string, to: string, startedAt: number, bytes: number, wireBytes: number}} Trip
 * @typedef {Trip & {standing: Standing, since: number, phase: string, frozenAt?: number,
 *   done: number, total: number, rate: number, offline: string[]}} Move
 * @typedef {Trip & {state: "landed" | "given_back", reason?: string, endedAt: number, frozenMs?: number,
 *   phases: {phase: string, ms: number}[]}} Ended
 * @typedef {{id: string, name: string, version: string, startedAt: number, machines: Record<string, number>}} RelayNode
 * @typedef {{at: number, wireBytes: number, landed: number, givenBack: number,
 *   froze: number, frozenMeanMs: number, frozenMaxMs: number}} Point
 * @typedef {{stepMs: number, points: Point[]}} Chart
 * @typedef {{now: number, url: string, ready: boolean, counts: Record<Standing, number>, parkedBytes: number,
 *   moves: Move[], recent: Ended[], nodes: RelayNode[], chart: Chart}} Overview
 * @typedef {{name: string, role: string, account: string, node: string, since: number}} Machine
 * @typedef {{matched: number, machines: Machine[]}} Machines
 */

const timeoutMs = 10_000;

/** The relay does not take the token, or there is none. */
export class Locked extends Error {}

/** Moves the token from the link's fragment, which no server sees, out of the address bar. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
}

/**
 * @param {string} path
 * @param {Record<string, string>} query
 */
async function get(path, query) {
  const token = sessionStorage.getItem("token");
  if (!token) throw new Locked();
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
    headers: { Authorization: `Bearer ${encodeURIComponent(token)}` },
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (response.status === 401) throw new Locked();
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

/** @type {(range: string) => Promise<Overview>} */
export const getOverview = (range) => get("overview", { range });

/** @type {(name: string) => Promise<Machines>} */
export const getMachines = (name) => get("machines", { name });
