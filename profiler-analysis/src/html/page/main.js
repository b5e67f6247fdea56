// Ties the views together.

import { watchDetails } from "./details.js";
import { byId } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { HeatMap } from "./heat.js";
import { Matrix, watchListings } from "./matrix.js";
import { watchSlowCalls } from "./slow.js";
import { choose, chosen, watch } from "./state.js";
import { revealSection, showHeader, showSummary, watchPrograms } from "./summary.js";
import { watchFunctionTable } from "./table.js";
import { Timeline } from "./timeline.js";
import { chosenFunction, closeFunction, FIGURE_CHOICES, revealDetails, searchBox } from "./view.js";
import { watchWaits } from "./waits.js";

/** @type {{refresh: () => unknown}[]} */
const canvases = [];
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function redraw() {
  for (const canvas of canvases) canvas.refresh();
}

function isDark() {
  return chosen("theme") === null ? prefersDark.matches : chosen("theme") === "dark";
}

function applyTheme() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  redraw();
}

watch(["theme"], applyTheme);
prefersDark.addEventListener("change", applyTheme);
byId("theme", HTMLButtonElement).addEventListener("click", () => {
  choose({ theme: isDark() ? "light" : "dark" });
});

showHeader();
new Timeline();
watch(FIGURE_CHOICES, showSummary);
watchFunctionTable();
watchDetails();
watchWaits();
watchSlowCalls();
watchPrograms();
watchListings();
const flameGraph = new FlameGraph();
canvases.push(flameGraph, new HeatMap(), new Matrix());
revealDetails();
revealSection();

// Also fires when the page gains a scroll bar, which narrows it without a resize event.
let pageWidth = document.body.clientWidth;
new ResizeObserver(() => {
  if (pageWidth === document.body.clientWidth) return;
  pageWidth = document.body.clientWidth;
  requestAnimationFrame(redraw);
}).observe(document.body);

searchBox.addEventListener("keydown", (event) => {
  if (event.key === "Enter") flameGraph.nextMatch();
});
// It comes before the views' own keys, so that one Escape undoes one thing.
addEventListener(
  "keydown",
  (event) => {
    if (event.key === "Escape" && chosenFunction() >= 0) closeFunction();
    else if (event.key === "/" && event.target !== searchBox) {
      searchBox.focus();
      searchBox.select();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
