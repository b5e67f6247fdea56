// The table of functions.

import { notMeasured, stackedBar } from "./bars.js";
import { byId, element } from "./dom.js";
import { count, counted, duration } from "./format.js";
import {
  hasOnlyFrames,
  kernelMeasures,
  profile,
  sampledMark,
  sum,
  timeIn,
  USER,
} from "./profile.js";
import { sortedTable } from "./sorting.js";
import { bindSelect, watch } from "./state.js";
import {
  chosenFunction,
  FIGURE_CHOICES,
  found,
  functionColumn,
  shownParts,
  shownTime,
  showsLibraries,
  timeName,
  tree,
} from "./view.js";

/** @import { FunctionRow } from "./calltree.js" */
/** @import { Measure } from "./profile.js" */
/** @typedef {import("./sorting.js").Column<FunctionRow>} FunctionColumn */
/** @typedef {"own" | "total"} Scope */

const FIRST_ROWS = 15;
export const DOMINATED =
  "dominated by estimates: by profiling's overhead, or by kernel entry and exit that no hook sees";

/**
 * @param {number} index
 * @param {Scope} scope
 */
export function isDominated(index, scope) {
  const own = showsLibraries() ? 0 : 1;
  return profile.functions[index].dominated?.[scope === "own" ? own : 2] === true;
}

/**
 * @param {string} title
 * @param {Scope} scope
 * @returns {FunctionColumn}
 */
function timeColumn(title, scope) {
  return {
    title,
    hint: `${scope === "own" ? "Without" : "With"} callees: ${timeName()}`,
    key: (row) => shownTime(row[scope]),
    cell: (row) => sampledMark(row.index, row[scope]) + duration(shownTime(row[scope])),
  };
}

/**
 * A measure's time, and its count of events.
 * @param {Measure} measure
 * @param {Scope} scope
 * @returns {FunctionColumn[]}
 */
function measureColumns({ name, meaning, events, measured, has, counts }, scope) {
  const tally = tree.tally(profile.leaves.map(counts), scope === "total");
  return [
    {
      title: name,
      id: "group",
      hint: meaning,
      key: (row) => timeIn(row[scope], has),
      cell: (row) => (measured ? duration(timeIn(row[scope], has)) : notMeasured()),
    },
    {
      title: events,
      id: "count",
      key: (row) => tally[row.index],
      cell: (row) => (measured ? count(tally[row.index]) : notMeasured()),
    },
  ];
}

/**
 * @param {Scope} scope
 * @param {Measure} measure
 */
function columnsFor(scope, measure) {
  /** @param {FunctionRow} row */
  const marks = ({ index }) =>
    (profile.functions[index].throttled ? " [throttled]" : "") +
    (isDominated(index, scope) ? " *" : "");
  /** @param {FunctionRow} row */
  const p99 = (row) => profile.functions[row.index].latency?.marks[3];
  let longest = 0;
  /** @type {(FunctionColumn | false)[]} */
  const columns = [
    functionColumn("table", (row) => row.index, marks),
    !hasOnlyFrames && {
      title: "Calls",
      key: (row) => row.calls ?? -1,
      cell: (row) => (row.calls === null ? "–" : count(row.calls)),
    },
    timeColumn("Total", "total"),
    timeColumn("Self", "own"),
    {
      title: "",
      className: "picture",
      cell: (row, shown) => {
        longest ||= Math.max(...shown.map((it) => shownTime(it[scope])));
        return stackedBar(shownParts(row[scope]), longest);
      },
    },
    profile.kernelMeasured && {
      title: profile.parts[USER].name,
      hint: profile.parts[USER].meaning,
      key: (row) => row[scope][USER],
      cell: (row) => sampledMark(row.index, row[scope]) + duration(row[scope][USER]),
    },
    ...measureColumns(measure, scope),
    !hasOnlyFrames && {
      title: "p99",
      hint: profile.percentileCaveat,
      key: (row) => p99(row) ?? -1,
      cell: (row) => (p99(row) === undefined ? "–" : duration(p99(row) ?? 0)),
    },
  ];
  return columns.filter((column) => column !== false);
}

/**
 * The functions that ran, and that match the search or have kernel events that do.
 * @param {Scope} scope
 */
function listedRows(scope) {
  const events = found && tree.tally(found.leaves, scope === "total");
  return tree.functions.filter(({ index, calls, total }) => {
    const hasRun = index === 0 || (calls ?? 0) > 0 || sum(total) > 0;
    return hasRun && (!events || found?.functions[index] || events[index] > 0);
  });
}

function markChosenRow() {
  const key = `table ${chosenFunction()}`;
  for (const name of byId("table", HTMLElement).querySelectorAll("button.name")) {
    name.closest("tr")?.classList.toggle("selected", name.getAttribute("data-key") === key);
  }
}

export function watchFunctionTable() {
  const [place, groups] = [byId("table", HTMLElement), byId("table-group", HTMLSelectElement)];
  groups.append(...kernelMeasures.map((it) => new Option(`${it.name}: ${it.meaning}`, it.name)));
  const usualGroup = kernelMeasures.find((it) => it.measured) ?? kernelMeasures[0];
  const chosenGroup = bindSelect(groups, "table-group", usualGroup.name);
  const chosenScope = bindSelect(byId("table-scope", HTMLSelectElement), "table-scope", "own");
  // The whole row takes the click.
  place.addEventListener("click", ({ target }) => {
    const name = target instanceof Element && target.closest("tbody tr")?.querySelector("button");
    if (name && name !== target) name.click();
  });
  watch([...FIGURE_CHOICES, "search", "table"], () => {
    const scope = chosenScope() === "total" ? "total" : "own";
    const measure = kernelMeasures.find((it) => it.name === chosenGroup()) ?? usualGroup;
    const rows = listedRows(scope);
    const usual = { first: FIRST_ROWS, sort: "-Self" };
    place.replaceChildren(sortedTable("table", columnsFor(scope, measure), rows, usual));
    byId("table-status", HTMLElement).textContent = counted(
      rows.length,
      found ? "matching row" : "row",
    );
    const notes = [
      rows.some((row) => isDominated(row.index, scope)) && `* ${DOMINATED}.`,
      rows.some((row) => profile.functions[row.index].latency) &&
        `p99: ${profile.percentileCaveat}.`,
      profile.paths.library.length > 0 &&
        !showsLibraries() &&
        "Self includes calls of standard libraries.",
    ];
    const lines = notes.flatMap((note) => (note ? element("p", "hint", note) : []));
    byId("table-notes", HTMLElement).replaceChildren(...lines);
    markChosenRow();
  });
  watch(["function"], markChosenRow);
}
