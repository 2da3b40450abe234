// @ts-check
// The headline, the other problems and the four figures, which top every view.

import { to } from "./address.js";
import { byId, h, prose, render } from "./dom.js";
import { age, bytes, count, sum } from "./format.js";
import { dot } from "./parts.js";

/** @import {Child} from "./dom.js" */
/** @import {Headline, Overview, Problem} from "./api.js" */

/** @type {(headline: Headline, link?: Child) => void} */
export function drawHeadline({ tone, title, text }, link) {
  render(byId("verdict"), dot(tone), title);
  render(byId("advice"), ...prose(text), " ", link);
  document.title = tone === "bad" || tone === "warn" ? `${title} · Baton relay` : "Baton relay";
}

/** @type {(problem: Problem) => Child} */
function linkTo({ only, account }) {
  if (account) return h("a", { href: to({ account }) }, "Show the account");
  return only && h("a", { href: to({ view: "moves", only }) }, "Show the moves");
}

/** @type {(name: Child, n: number, note: string, tone?: string) => Element} */
const figure = (name, n, note, tone = "plain") =>
  h(`div.${tone}`, {}, h("dt", {}, name), h("dd.number", {}, count(n)), h("dd.muted", {}, note));

/** @param {Overview} overview */
export function drawSummary({ headline, problems, counts, moves, nodes, now, parkedBytes, machines }) {
  const [worst, ...others] = problems;
  drawHeadline(headline, worst && linkTo(worst));
  render(byId("problems"), ...others.map((problem) =>
    h("li", { "data-key": problem.name }, dot(problem.level > 1 ? "bad" : "warn"), `${problem.title}. `,
      linkTo(problem) || h("span.muted", {}, ...prose(problem.text)))));
  render(byId("figures"),
    figure("In flight", counts.moving, `${count(counts.stalled)} stalled`),
    figure("Parked", counts.parked, `${bytes(parkedBytes)} held`),
    counts.undecided > 0
      ? figure("Undecided", counts.undecided, `for ${age(now - moves[0].since)}`, "bad")
      : figure("Undecided", 0, "none"),
    figure("Online", sum(nodes, (node) => sum(Object.values(node.machines), Number)), `of ${count(machines)}`));
}
