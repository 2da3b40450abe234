// @ts-check
// The address says all that the page shows, so that it can be reloaded, shared and gone back to.

/**
 * @typedef {object} Address
 * @property {string} q the search
 * @property {string} view "moves", "machines" or "accounts", for that list alone
 * @property {string} only a filter on moves
 * @property {string} after where the page of a list starts
 * @property {string} move the id of a move to show
 * @property {string} account the id of an account to show
 * @property {string} range of the charts
 */

/** @returns {Address} */
export function here() {
  const query = new URLSearchParams(location.search);
  /** @param {string} name */
  const get = (name) => query.get(name) ?? "";
  return {
    q: get("q"), view: get("view"), only: get("only"), after: get("after"), move: get("move"), account: get("account"), range: get("range"),
  };
}

/** The address of another view. It keeps the range. @param {Partial<Address>} parts */
export function to(parts) {
  const given = Object.entries({ range: here().range, ...parts }).filter(([, value]) => value);
  return `?${new URLSearchParams(given)}`;
}

/** The address of this view with changes, from its first page. @param {Partial<Address>} changes */
export const changed = (changes) => to({ ...here(), after: "", ...changes });
