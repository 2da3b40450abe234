// @ts-check
// Numbers as people read them.

/** @type {(n: number) => string} */
export const count = (n) => n.toLocaleString("en");

/** @type {(n: number, noun: string) => string} */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @type {(n: number) => number} */
const rounded = (n) => Number(n.toFixed(n < 10 ? 1 : 0));

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KB", "MB", "GB", "TB"];
  while (n >= 999.5 && units.length > 1) {
    n /= 1000;
    units.shift();
  }
  return `${rounded(n)} ${units[0]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  return ms < 10_000 ? `${rounded(ms / 1000)} s` : age(ms);
}

/** @param {number} ms */
export function age(ms) {
  const seconds = Math.max(Math.floor(ms / 1000), 0);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  return hours < 48 ? `${hours} h` : `${Math.floor(hours / 24)} days`;
}

/** @type {(at: number, seconds?: boolean) => string} */
export const clock = (at, seconds) => new Date(at).toLocaleTimeString("en-GB", { timeStyle: seconds ? "medium" : "short" });

/** @type {(at: number, seconds?: boolean) => string} */
export const date = (at, seconds) => `${new Date(at).toLocaleDateString("en-GB", { day: "numeric", month: "short" })}, ${clock(at, seconds)}`;

/** As much of an id as the commands show. @type {(id: string) => string} */
export const short = (id) => id.replace(/^-+/, "").slice(0, 8);

/** @type {<T>(items: T[], value: (item: T) => number) => number} */
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
