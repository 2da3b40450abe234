// @ts-check
// The three bar charts. Pointing at one, or its arrow keys, reads out a step.

import { byId, h, render } from "./dom.js";
import { age, bytes, clock, count, date, duration, sum } from "./format.js";

/** @import {Chart, Point} from "./api.js" */

/**
 * @typedef {object} Plot
 * @property {string} id
 * @property {string} title
 * @property {string[]} layers the class of each layer of a bar, from the bottom up
 * @property {(p: Point) => number[]} heights
 * @property {(value: number, step: string) => string} label
 * @property {(points: Point[]) => [string, string]} reading a figure, and words after it
 * @property {number} [cursor] the step that is read out
 */

/** @type {Plot[]} */
const plots = [
  {
    id: "throughput",
    title: "Throughput",
    layers: ["copy", "wait"],
    heights: (p) => [p.wireBytes, p.standbyBytes],
    label: (size, step) => `${bytes(size)} in ${step}`,
    reading(points) {
      const standby = sum(points, (p) => p.standbyBytes);
      return [bytes(sum(points, (p) => p.wireBytes) + standby), standby > 0 ? `relayed, ${bytes(standby)} of it to standbys` : "relayed"];
    },
  },
  {
    id: "outcomes",
    title: "Outcomes",
    layers: ["landed", "given_back", "failed"],
    heights: (p) => [p.landed, p.givenBack - p.failed, p.failed],
    label: (moves, step) => `${count(moves)} in ${step}`,
    reading(points) {
      const failed = sum(points, (p) => p.failed);
      const givenBack = sum(points, (p) => p.givenBack) - failed;
      return [count(sum(points, (p) => p.landed)), `landed, ${count(givenBack)} given back, ${count(failed)} failed`];
    },
  },
  {
    id: "frozen",
    title: "Frozen time",
    layers: ["freeze", "commit"],
    heights: (p) => [p.frozenMeanMs, p.frozenMaxMs - p.frozenMeanMs],
    label: duration,
    reading(points) {
      const froze = sum(points, (p) => p.froze);
      if (froze === 0) return ["–", "nothing to measure"];
      const longest = Math.max(...points.map((p) => p.frozenMaxMs));
      return [duration(sum(points, (p) => p.froze * p.frozenMeanMs) / froze), `mean, longest ${duration(longest)}`];
    },
  },
];

const top = 16; // leaves room for the scale
const floor = 84;
const thinnest = 1.5; // keeps a small value in sight

/** @type {Chart} */
let chart = { stepMs: 1, points: [] };

/** The least of 1, 2, 5, 10, 20... that holds value. @param {number} value */
function scaleFor(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((digit) => digit * power >= value) ?? 10);
}

/**
 * Piles up one step's layers.
 * @param {Plot} plot
 * @param {number[]} shares the height of each layer, where 1 fills the chart
 * @param {{x: string, width: string}} place
 */
function bar(plot, shares, place) {
  let y = floor;
  const layers = shares.map((share, layer) => {
    if (share <= 0) return false;
    const height = Math.max(share * (floor - top), thinnest);
    y -= height;
    return h(`rect.${plot.layers[layer]}`, { ...place, y, height, rx: 1 });
  });
  return h("g", {}, ...layers);
}

/** @param {Plot} plot */
function draw(plot) {
  const { points, stepMs } = chart;
  const stacks = points.map((p) => plot.heights(p));
  const highest = Math.max(...stacks.map((stack) => sum(stack, Number)));
  const scale = scaleFor(highest);
  const slot = 100 / points.length;

  const bars = stacks.map((stack, i) =>
    bar(plot, stack.map((value) => value / scale), { x: `${(i + 0.14) * slot}%`, width: `${0.72 * slot}%` }));
  const picked = plot.cursor === undefined ? undefined : points[plot.cursor];
  const [figure, words] = plot.reading(picked ? [picked] : points);
  render(
    byId(plot.id),
    h("figcaption", { "aria-live": picked ? "polite" : "off" },
      h("div.caption", {}, h("h3", {}, plot.title), picked && h("span.muted", {}, (stepMs > 3_600_000 ? date(picked.at) : clock(picked.at, stepMs < 60_000)))),
      h("p.reading", {}, h("strong", {}, figure), " ", h("span.muted", {}, words))),
    h("svg", { height: floor + 18, "aria-hidden": "true" },
      h("rect.cursor", { x: `${(plot.cursor ?? 0) * slot}%`, width: `${picked ? slot : 0}%`, y: top, height: floor - top }),
      h("line.grid", { x1: 0, x2: "100%", y1: top - 0.5, y2: top - 0.5 }),
      h("line.axis", { x1: 0, x2: "100%", y1: floor + 0.5, y2: floor + 0.5 }),
      h("text", { x: 0, y: top - 5 }, highest > 0 && plot.label(scale, age(stepMs))),
      h("text", { x: 0, y: floor + 16 }, `${age(points.length * stepMs)} ago`),
      h("text", { x: "100%", y: floor + 16, "text-anchor": "end" }, "now"),
      ...bars),
  );
}

/** @param {Chart} latest */
export function drawCharts(latest) {
  chart = latest;
  plots.forEach(draw);
}

/** Lets the pointer and the keys pick a step. @param {Plot} plot */
function listen(plot) {
  const figure = byId(plot.id);
  /** @param {number} [step] */
  const pick = (step) => {
    plot.cursor = step === undefined ? undefined : Math.min(Math.max(step, 0), chart.points.length - 1);
    draw(plot);
  };
  /** @param {PointerEvent} event */
  const point = (event) => {
    const box = figure.querySelector("svg")?.getBoundingClientRect();
    if (box) pick(Math.floor(((event.clientX - box.left) / box.width) * chart.points.length));
  };
  figure.addEventListener("pointerdown", point);
  figure.addEventListener("pointermove", point);
  figure.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && pick()); // a finger leaves by lifting
  figure.addEventListener("blur", () => pick());
  figure.addEventListener("keydown", (event) => {
    const at = plot.cursor ?? chart.points.length;
    const steps = new Map([
      ["ArrowLeft", at - 1],
      ["ArrowRight", at + 1],
      ["Home", 0],
      ["End", Infinity],
      ["Escape", undefined],
    ]);
    if (steps.has(event.key) && !event.altKey && !event.metaKey) {
      event.preventDefault();
      pick(steps.get(event.key));
    }
  });
}

plots.forEach(listen);
