// @ts-check
// Asks the relay for what the address names, again and again while the page is in view, and draws it.
//
//   summary.js                       the headline, on every view
//   home.js, search.js, detail.js    the views; parts.js and charts.js are their pieces
//   address.js, api.js               where the page is, and what the relay answers
//   dom.js, format.js                elements, and numbers as people read them

import { here, to } from "./address.js";
import { findAccounts, getConnected, getOverview, Locked, Refused, takeToken } from "./api.js";
import { accountView, moveView } from "./detail.js";
import { byId, h, render } from "./dom.js";
import { clock } from "./format.js";
import { drawHome, ranges } from "./home.js";
import { dot, emptyRow, list } from "./parts.js";
import { searchView } from "./search.js";
import { drawHeadline, drawSummary } from "./summary.js";

/** @import {Child} from "./dom.js" */
/** @import {Account} from "./api.js" */
/** @typedef {(now: number) => Child[]} View */

const hiddenMs = 15_000; // keeps the tab's title true
const typingMs = 150;

const search = /** @type {HTMLInputElement} */ (byId("search"));
let heardAt = 0;
let skew = 0; // of the relay's clock against this one
/** @type {Account[]} */
let firstAccounts = [];

/**
 * Repeats a step. The function that it returns starts over, and makes the step under way stale.
 * @param {number} pauseMs
 * @param {(isStale: () => boolean) => Promise<void>} step
 */
function poll(pauseMs, step) {
  let timer = 0;
  let round = 0;
  return function restart(delayMs = 0) {
    const mine = ++round;
    clearTimeout(timer);
    timer = setTimeout(async () => {
      await step(() => mine !== round);
      if (mine === round && byId("locked").hidden) restart(document.hidden ? hiddenMs : pauseMs);
    }, delayMs);
  };
}

function viewOfAddress() {
  const { move, account, q, view } = here();
  return move ? moveView : account ? accountView : q.trim() || view ? searchView : undefined;
}

/** @type {(state: "live" | "silent" | "locked") => void} */
function showConnection(state) {
  render(byId("connection"), ...{ live: [dot("good"), "Live"], silent: [dot("bad"), "No answer"], locked: [] }[state]);
  byId("main").classList.toggle("stale", state === "silent");
  byId("locked").hidden = state !== "locked";
  byId("main").hidden = search.disabled = state === "locked";
}

/** @param {boolean} home */
function showHome(home) {
  byId("home").hidden = !home;
  byId("view").hidden = home;
  byId("main").classList.toggle("away", !home);
}

const refreshOverview = poll(1000, async (isStale) => {
  const range = Object.hasOwn(ranges, here().range) ? here().range : "1h";
  const home = !viewOfAddress();
  const answer = await Promise.all([getOverview(range), home && getConnected()]).catch((/** @type {Error} */ error) => error);
  if (isStale()) return;
  if (answer instanceof Error) {
    showConnection(answer instanceof Locked ? "locked" : "silent");
    const text = heardAt ? `What this page shows is from ${clock(heardAt, true)}. It keeps asking.` : "This page keeps asking.";
    if (!(answer instanceof Locked)) drawHeadline({ tone: "bad", title: "The relay does not answer", text });
    return;
  }
  const [overview, connected] = answer;
  heardAt = Date.now();
  skew = overview.now - heardAt;
  showConnection("live");
  drawSummary(overview);
  if (connected) {
    drawHome(overview, range, connected.machines, firstAccounts);
    showHome(true);
  }
});

// A search reads the whole history's index, so it is repeated less often.
const refreshView = poll(2000, async (isStale) => {
  const load = viewOfAddress();
  try {
    if (!load) {
      firstAccounts = (await findAccounts({})).accounts;
      return;
    }
    const view = await load(here());
    if (isStale()) return;
    render(byId("view"), ...view(Date.now() + skew));
  } catch (error) {
    if (isStale() || !load || !(error instanceof Refused)) return; // the headline tells of the rest
    render(byId("view"), h("div", { role: "alert" }, list(emptyRow(error.message))));
  }
  showHome(false);
  if (arriving) byId("view").focus({ preventScroll: true });
  arriving = false;
});

/** Whether the view that is loading should take the focus, since the link to it will be gone. */
let arriving = false;

function refresh(delayMs = 0) {
  refreshView(delayMs);
  refreshOverview(delayMs);
}

function arrive() {
  takeToken();
  search.value = here().account ? "" : here().q;
  byId("brand").setAttribute("href", to({}));
  refresh();
}

/** Typing adds one step to the browser's history, not one for each letter. */
function type() {
  const { q, view, only, move, account } = here();
  const refining = !move && !account && Boolean(q || view);
  const address = to(refining ? { q: search.value, view, only: view || search.value ? only : "" } : { q: search.value });
  history[refining ? "replaceState" : "pushState"](null, "", address);
  arriving = false;
  refresh(typingMs);
}

/** @param {HTMLAnchorElement} link */
function follow(link) {
  history.pushState(null, "", link.href);
  if (!link.closest(".choice")) {
    arriving = true;
    scrollTo(0, 0);
  }
  arrive();
}

/** The arrow keys go from the search box through the rows. @param {number} step */
function focusRow(step) {
  const stops = [search, ...document.querySelectorAll("main > :not([hidden]) .cover")];
  /** @type {HTMLElement | undefined} */ (stops[Math.max(stops.indexOf(document.activeElement ?? search), 0) + step])?.focus();
}

const themes = ["auto", "light", "dark"];

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
  render(byId("theme"), `Theme: ${theme}`);
}

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target);
  const link = target.closest("a");
  const command = target.getAttribute("data-copy");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    follow(link);
  } else if (command) {
    navigator.clipboard.writeText(command).then(() => render(target, "Copied"));
  }
});
document.addEventListener("keydown", (event) => {
  const target = /** @type {Element} */ (event.target);
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: target === search ? 1 : 0 }[event.key];
  if (event.key === "/" && target !== search) {
    event.preventDefault();
    search.focus();
    search.select();
  } else if (step && (target === search || target.matches(".cover"))) {
    event.preventDefault();
    focusRow(step);
  }
});
byId("theme").addEventListener("click", () => setTheme(themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % themes.length]));
search.addEventListener("input", type);
document.addEventListener("visibilitychange", () => refresh());
addEventListener("popstate", arrive);
setTheme(localStorage.getItem("theme") ?? "auto");
arrive();
