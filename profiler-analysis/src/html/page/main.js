// Ties the views together.

import { showDetails } from "./details.js";
import { byId } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { showHeader } from "./header.js";
import { HeatMap } from "./heat.js";
import { FunctionTable } from "./table.js";

/** @param {number} index */
function selectFunction(index) {
  functionTable.highlight(index);
  showDetails(index, selectFunction);
}

/**
 * On a narrow page the heat map lies below the details, which would change out of sight.
 * @param {number} index
 */
function revealFunction(index) {
  selectFunction(index);
  byId("details", HTMLElement).scrollIntoView({ behavior: "smooth", block: "nearest" });
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

function redraw() {
  flameGraph.refresh();
  heatMap.refresh();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
showHeader();
const flameGraph = new FlameGraph(selectFunction);
const functionTable = new FunctionTable(selectFunction);
const heatMap = new HeatMap(revealFunction);
selectFunction(functionTable.foremost);

// Also fires when the page gains a scroll bar, which narrows it without a resize event.
let pageWidth = 0;
new ResizeObserver(() => {
  if (pageWidth === document.body.clientWidth) return;
  pageWidth = document.body.clientWidth;
  requestAnimationFrame(redraw);
}).observe(document.body);

prefersDark.addEventListener("change", () => {
  setTheme(prefersDark.matches);
  redraw();
});
byId("theme", HTMLButtonElement).addEventListener("click", () => {
  setTheme(document.documentElement.dataset.theme !== "dark");
  redraw();
});

const searchBox = byId("search", HTMLInputElement);
searchBox.addEventListener("input", () => {
  flameGraph.search(searchBox.value.toLowerCase());
  functionTable.search(searchBox.value.toLowerCase());
});
searchBox.addEventListener("keydown", (event) => {
  if (event.key === "Enter") flameGraph.nextMatch();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox) return;
  event.preventDefault();
  searchBox.select();
  searchBox.focus();
});
