// The choices that all parts of the page follow: which time, which frames, which search, and which
// function.

import { CallTree } from "./calltree.js";
import { button, byId, keyed, rememberFocus } from "./dom.js";
import { span } from "./format.js";
import { distinctNames } from "./names.js";
import { hasOnlyFrames, IDLE, isOnCpu, profile, SCHED, timeIn } from "./profile.js";
import { amend, bindSelect, choose, chosen, chosenNumbers, watch } from "./state.js";

/** @import { Changes } from "./state.js" */
/** @import { Parts, Period } from "./profile.js" */

/** Longer names are cut. Shorter ones wrap. */
const LONGEST_NAME = 120;

/** The choices that change the tree, and those that change any figure drawn from it. */
const TREE_CHOICES = ["libraries", "window"];
export const FIGURE_CHOICES = [...TREE_CHOICES, "time"];

/** @type {Record<string, {has: (part: number) => boolean, isKnown: boolean}>} */
const TIMES = {
  active: { has: (part) => part !== IDLE, isKnown: profile.parts[IDLE].measured },
  cpu: { has: isOnCpu, isKnown: profile.parts[SCHED].measured },
  wall: { has: () => true, isKnown: true },
};

const timeSelect = byId("time", HTMLSelectElement);
for (const option of timeSelect.options) option.disabled = !TIMES[option.value].isKnown;
// Stacks cover every sleeping thread, and without the waits none is known to have had work.
const fallbackTime = TIMES.cpu.isKnown && hasOnlyFrames ? "cpu" : "wall";
const chosenTime = bindSelect(timeSelect, "time", TIMES.active.isKnown ? "active" : fallbackTime);

/** Whether a part is in the time that is shown. */
export let isShown = TIMES.wall.has;
watch(["time"], () => {
  isShown = TIMES[chosenTime()].has;
});

/** @param {Parts} parts */
export function shownTime(parts) {
  return timeIn(parts, isShown);
}

/** @param {Parts} parts */
export function shownParts(parts) {
  return parts.map((time, part) => (isShown(part) ? time : 0));
}

export function timeName() {
  return timeSelect.selectedOptions[0].text.toLowerCase();
}

export function showsLibraries() {
  return chosen("libraries") !== null;
}

/** Those whose middle lies in the window. There are none without one. */
export function chosenColumns() {
  const [start, end] = chosenNumbers("window", [Infinity, Infinity]) ?? [0, -1];
  return profile.timeline.filter(({ from, to }) => from + to >= 2 * start && from + to <= 2 * end);
}

/** @returns {Period[]} */
export function chosenPeriods() {
  const columns = chosenColumns();
  return columns.length > 0 ? columns : [profile.whole];
}

/** Those of a window's columns stay apart, and say when they were. */
export function chosenHoldups() {
  const columns = chosenColumns();
  if (columns.length < 2) return chosenPeriods()[0].holdups;
  return columns.flatMap((column) =>
    column.holdups.map((it) => ({ ...it, occurrences: `${span(column)}: ${it.occurrences}` })),
  );
}

const libraryBox = byId("libraries", HTMLInputElement);
byId("libraries-label", HTMLElement).hidden = profile.paths.library.length === 0;
libraryBox.addEventListener("change", () => choose({ libraries: libraryBox.checked ? "1" : null }));

/** @type {CallTree} */
export let tree;
watch(TREE_CHOICES, () => {
  libraryBox.checked = showsLibraries();
  tree = new CallTree(chosenPeriods(), showsLibraries());
});

/** @param {string} text */
function searchable(text) {
  return text.toLowerCase().replace(/[\s_]+/g, " ");
}

/** @type {{functions: boolean[], leaves: boolean[]} | null} what the search matches, if there is one */
export let found = null;
export const searchBox = byId("search", HTMLInputElement);
searchBox.addEventListener("input", () => amend({ search: searchBox.value || null }));
watch(["search"], () => {
  const typed = chosen("search") ?? "";
  if (searchBox.value !== typed) searchBox.value = typed;
  const query = searchable(typed.trim());
  /** @param {string} text */
  const matches = (text) => searchable(text).includes(query);
  found = !query
    ? null
    : {
        functions: profile.functions.map(({ name }) => matches(name)),
        leaves: profile.leaves.map(({ routine, cause }) => {
          const { part, name } = profile.routines[routine];
          return [name, cause, profile.parts[part].name, profile.parts[part].events].some(matches);
        }),
      };
});

/**
 * The URL has a function's name, which outlasts its index. Namesakes are told apart by `#index`.
 * @param {number} index
 */
export function functionChoice(index) {
  const { name } = profile.functions[index];
  const first = profile.functions.findIndex((other) => other.name === name);
  return { function: first === index ? name : `${name}#${index}` };
}

/** The index of the function whose details are open, or -1. */
export function chosenFunction() {
  const choice = chosen("function");
  if (choice === null) return -1;
  const index = profile.functions.findIndex(({ name }) => name === choice);
  return index >= 0
    ? index
    : profile.functions.findIndex((it, at) => `${it.name}#${at}` === choice);
}

let focusOpener = () => {};

/** Brings the start of the details into view. */
export function revealDetails() {
  document.getElementById("details-title")?.scrollIntoView({ block: "nearest" });
}

/**
 * @param {number} index
 * @param {Changes} more choices of the same step
 */
export function openFunction(index, more = {}, takesFocus = true) {
  if (!byId("details", HTMLElement).contains(document.activeElement)) focusOpener = rememberFocus();
  choose({ ...functionChoice(index), ...more });
  if (takesFocus) byId("details-title", HTMLElement).focus({ preventScroll: true });
  revealDetails();
}

export function closeFunction() {
  choose({ function: null });
  focusOpener();
}

/**
 * A button that opens a function.
 * @param {string} place tells it from the function's other buttons
 * @param {number} index
 * @param {string} text
 */
export function functionButton(place, index, text) {
  const made = keyed(
    button("name", text, () => {
      // Some browsers give a button no focus when it is clicked.
      made.focus();
      openFunction(index);
    }),
    `${place} ${index}`,
  );
  made.title = [profile.functions[index].name, ...(profile.functions[index].warnings ?? [])].join(
    "\n",
  );
  return made;
}

/**
 * The first column of a table of functions.
 * @template Item
 * @param {string} place
 * @param {(item: Item) => number} indexOf
 * @param {(item: Item) => string} marksOf
 * @returns {import("./sorting.js").Column<Item>}
 */
export function functionColumn(place, indexOf, marksOf = () => "") {
  /** @param {Item} item */
  const nameOf = (item) => profile.functions[indexOf(item)].name;
  /** @type {string[] | undefined} */
  let names;
  return {
    title: "Function",
    key: nameOf,
    cell: (item, shown) => {
      names ??= distinctNames(shown.map(nameOf), LONGEST_NAME);
      return functionButton(place, indexOf(item), names[shown.indexOf(item)] + marksOf(item));
    },
  };
}
