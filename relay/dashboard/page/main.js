// @ts-check
// Asks the relay once a second while the page is in view, and draws the answer.

import { getMachines, getOverview, Locked, takeToken } from "./api.js";
import { drawCharts } from "./charts.js";
import { byId, h, render } from "./dom.js";
import { drawFleet, drawMachines } from "./fleet.js";
import { clock } from "./format.js";
import { drawMoves } from "./moves.js";

const visibleMs = 1000;
const hiddenMs = 15_000; // keeps the tab's title true

const search = /** @type {HTMLInputElement} */ (byId("search"));
let timer = 0;
let round = 0;
let heardAt = 0;

/** @type {(tone: string, text: string) => void} */
function showConnection(tone, text) {
  render(byId("connection"), text && h(`span.dot.${tone}`), text);
  byId("main").classList.toggle("stale", tone === "bad");
}

/** @param {boolean} locked */
function lock(locked) {
  byId("locked").hidden = !locked;
  byId("main").hidden = locked;
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const range = /** @type {HTMLInputElement} */ (byId("range").querySelector(":checked")).value;
  const name = search.value.trim();
  const answer = await Promise.all([getOverview(range), getMachines(name)]).catch((/** @type {Error} */ error) => error);
  if (mine !== round) return;
  if (answer instanceof Locked) {
    lock(true);
    showConnection("idle", "");
    return;
  }
  timer = setTimeout(refresh, document.hidden ? hiddenMs : visibleMs);
  if (!Array.isArray(answer)) {
    document.title = "No answer · Baton relay";
    showConnection("bad", heardAt ? `No answer since ${clock(heardAt, true)}` : "No answer");
    return;
  }
  const [overview, machines] = answer;
  heardAt = Date.now();
  lock(false);
  showConnection("good", "Live");
  drawFleet(overview);
  drawCharts(overview.chart);
  drawMoves(overview);
  drawMachines(machines, name, overview);
}

const themes = ["auto", "light", "dark"];

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
  render(byId("theme"), `Theme: ${theme}`);
}

function start() {
  takeToken();
  refresh();
}

byId("theme").addEventListener("click", () => setTheme(themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length]));
byId("range").addEventListener("change", refresh);
search.addEventListener("input", refresh);
document.addEventListener("visibilitychange", refresh);
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", start);
setTheme(localStorage.getItem("theme") ?? "auto");
start();
