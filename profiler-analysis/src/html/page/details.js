// Everything about one function.

import { notMeasured, partLabel, stackedBar } from "./bars.js";
import { button, byId, element, factItems, keyed } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { forEachLeaf, IDLE, profile, sampledMark, USER } from "./profile.js";
import { slowCallsTable } from "./slow.js";
import { sortedTable } from "./sorting.js";
import { watch } from "./state.js";
import { DOMINATED, isDominated } from "./table.js";
import {
  chosenFunction,
  chosenHoldups,
  closeFunction,
  FIGURE_CHOICES,
  functionColumn,
  shownParts,
  shownTime,
  timeName,
  tree,
} from "./view.js";
import { holdupList } from "./waits.js";

/** @import { Edge, FunctionRow } from "./calltree.js" */
/** @import { Content } from "./dom.js" */
/** @import { Cost, Latency, Parts, Tail } from "./profile.js" */
/** @import { Column } from "./sorting.js" */

/** @typedef {{calls: number, time: number, exclusive: number}} Amount */
/** @typedef {{part: number, name: string, own: Amount, total: Amount}} KernelRow */

const MARK_NAMES = ["min", "p50", "p90", "p99", "max"];
const MOST_HISTOGRAM_BARS = 60;

/**
 * @param {string} id
 * @param {Content[]} content
 */
function block(id, ...content) {
  const made = element("div", "", ...content);
  made.id = id;
  return made;
}

/**
 * A function's groups and routines.
 * @param {number} index
 */
function kernelRows(index) {
  const nothing = () => ({ calls: 0, time: 0, exclusive: 0 });
  /** @type {(part: number, name: string) => KernelRow} */
  const rowOf = (part, name) => ({ part, name, own: nothing(), total: nothing() });
  const groups = profile.parts.map(({ name }, part) => rowOf(part, name));
  const routines = profile.routines.map(({ part, name }) => rowOf(part, name));
  /** @type {(cost: Cost, scope: "own" | "total") => void} */
  const add = (cost, scope) => {
    groups[USER][scope].exclusive += cost[0];
    forEachLeaf(cost, (leaf, calls, time, exclusive) => {
      for (const share of profile.leaves[leaf].shares) {
        const group = groups[share.part][scope];
        const routine = share.routine === null ? nothing() : routines[share.routine][scope];
        if (share.groupCalls) group.calls += calls;
        if (share.groupTime) group.time += time;
        if (share.routineCalls) routine.calls += calls;
        routine.time += time;
        if (share.exclusive) for (const amount of [group, routine]) amount.exclusive += exclusive;
      }
    });
  };
  const { own, total } = tree.costsOf(index);
  for (const cost of own) add(cost, "own");
  for (const cost of total) add(cost, "total");
  /** @param {KernelRow} row */
  const isListed = ({ part, total }) =>
    total.calls + total.time + total.exclusive > 0 ||
    (!profile.parts[part].measured && part !== IDLE);
  return { groups: groups.filter(isListed), routines: routines.filter(isListed) };
}

/**
 * @param {string} id
 * @param {string} title
 * @param {KernelRow[]} rows
 * @param {FunctionRow} of
 */
function kernelTable(id, title, rows, of, first = 6) {
  /** @type {(title: string, scope: "own" | "total", figure: keyof Amount) => Column<KernelRow>} */
  const column = (title, scope, figure) => ({
    title,
    key: (row) => row[scope][figure],
    cell: (row) => {
      if (!profile.parts[row.part].measured) return figure === "time" ? notMeasured() : "";
      if (row.part === USER && figure !== "exclusive") return "";
      if (figure === "calls") return count(row[scope].calls);
      return (
        (row.part === USER ? sampledMark(of.index, of[scope]) : "") + duration(row[scope][figure])
      );
    },
  });
  /** @type {Column<KernelRow>[]} */
  const columns = [
    { title, key: (row) => row.name, cell: (row) => partLabel(row.part, row.name) },
    column("Own count", "own", "calls"),
    column("Own time", "own", "exclusive"),
    column("Count with callees", "total", "calls"),
    column("Time with callees", "total", "exclusive"),
    {
      ...column("With nested", "total", "time"),
      hint: "With callees, and with the events inside it",
    },
  ];
  return sortedTable(`details-${id}`, columns, rows, { first, sort: "-Time with callees" });
}

/** @param {FunctionRow} row */
function kernelBlocks(row) {
  if (!profile.kernelMeasured) return [];
  const { groups, routines } = kernelRows(row.index);
  const table = kernelTable("groups", "Group", groups, row, groups.length);
  return [
    block("groups", element("h3", "", "By group"), stackedBar(shownParts(row.total)), table),
    routines.length === 0
      ? ""
      : block(
          "routines",
          element("h3", "", "By kernel routine"),
          kernelTable("routines", "Routine", routines, row),
        ),
  ];
}

/**
 * Both axes are logarithmic, so that one slow call among millions still shows.
 * @param {Latency} latency
 */
function histogram({ buckets, marks: [, , , p99] }) {
  const shortest = Math.max(1, buckets[0][0]);
  const longest = buckets[buckets.length - 1][1] + 1;
  const octaves = Math.log2(longest / shortest);
  const length = Math.max(1, Math.min(MOST_HISTOGRAM_BARS, Math.floor(octaves * 8)));
  const bars = Array.from({ length }, () => ({ calls: 0, low: Infinity, high: 0 }));
  for (const [low, high, calls] of buckets) {
    const place = Math.floor((Math.log2(Math.max(1, low) / shortest) / (octaves || 1)) * length);
    const bar = bars[Math.min(place, length - 1)];
    Object.assign(bar, { calls: bar.calls + calls, low: Math.min(bar.low, low), high });
  }
  const tallest = Math.log1p(Math.max(...bars.map((bar) => bar.calls)));
  const spans = bars.map(({ calls, low, high }) => {
    const span = element("span", low > p99 ? "tail" : "");
    span.style.height = `${(100 * Math.log1p(calls)) / tallest}%`;
    if (calls > 0) span.title = `${duration(low)} to ${duration(high)}: ${counted(calls, "call")}`;
    return span;
  });
  const labels = [duration(buckets[0][0]), "calls by duration, log scales", duration(longest - 1)];
  const axis = element("div", "axis", ...labels.map((label) => element("span", "", label)));
  return [element("div", "histogram", ...spans), axis];
}

/** @param {Latency} latency */
function latencyBlock(latency) {
  const marks = factItems(MARK_NAMES.map((name, at) => [name, duration(latency.marks[at])]));
  const picture = latency.buckets.length > 1 ? histogram(latency) : [];
  return block(
    "latency",
    element("h3", "whole", "Latency"),
    element("dl", "facts", ...marks),
    ...picture,
    element("p", "hint", `Of finished calls; ${profile.percentileCaveat}.`),
  );
}

/** @param {Tail} tail */
function tailBlock({ sentence, causes }) {
  const isBlamed = causes.some(([, , , blamed]) => blamed);
  const finding = element("p", isBlamed ? "finding" : "hint", sentence);
  if (!isBlamed) return block("tail", finding);
  const table = sortedTable(
    "details-tail",
    [
      {
        title: "Cause",
        key: (it) => it[0],
        cell: (it) => element(it[3] ? "b" : "span", "", it[0]),
      },
      { title: "Typical call", key: (it) => it[1], cell: (it) => duration(it[1]) },
      { title: "Slow call", key: (it) => it[2], cell: (it) => duration(it[2]) },
    ],
    causes,
    { first: 3 },
  );
  return block("tail", finding, table);
}

/**
 * @param {string} title
 * @param {Edge[]} edges
 * @param {boolean} hasCalls
 */
function edgesBlock(title, edges, hasCalls) {
  if (edges.length === 0) return "";
  const id = title.toLowerCase();
  /** @type {Column<Edge>[]} */
  const [names, calls, times] = [
    functionColumn(id, (edge) => edge.function),
    { title: "Calls", key: (edge) => edge.calls, cell: (edge) => count(edge.calls) },
    {
      title: "Time",
      key: ({ time }) => (time ? shownTime(time) : -1),
      cell: ({ time }) => (time ? duration(shownTime(time)) : "recursive"),
    },
  ];
  const columns = hasCalls ? [names, calls, times] : [names, times];
  const table = sortedTable(`details-${id}`, columns, edges, { sort: "-Time" });
  return block(id, element("h3", "", title), table);
}

/** @param {number} index */
function waitsBlock(index) {
  const holdups = chosenHoldups().filter((it) => !it.idle && it.functions.includes(index));
  if (holdups.length === 0) return "";
  const title = element("h3", "", "What held it up, with callees");
  return block("function-waits", title, holdupList("details-waits", holdups, 2));
}

/** @param {number} index */
function detailsOf(index) {
  const [profiled, row] = [profile.functions[index], tree.functions[index]];
  const { callers, callees, selfCalls } = profiled.hidden
    ? { callers: [], callees: [], selfCalls: 0 }
    : tree.neighboursOf(index);
  /** @param {Parts} parts */
  const time = (parts) => sampledMark(index, parts) + duration(shownTime(parts));
  /** @type {[string, string][]} */
  const facts = [
    ["total", time(row.total)],
    ["self", time(row.own)],
    ["shown", timeName()],
  ];
  if (selfCalls > 0) facts.unshift(["calls from itself", count(selfCalls)]);
  if (index !== 0) facts.unshift(["calls", row.calls === null ? "not counted" : count(row.calls)]);
  const warnings = [...(profiled.warnings ?? [])];
  if (isDominated(index, "own")) warnings.push(`Its self time is ${DOMINATED}.`);

  const title = keyed(element("h2", "", profiled.name), "details title");
  Object.assign(title, { id: "details-title", tabIndex: -1 });
  const close = keyed(button("quiet", "Close (Esc)", closeFunction), "details close");
  return [
    element("div", "title", title, close),
    element("dl", "facts", ...factItems(facts)),
    profiled.facts.length > 0 ? element("dl", "facts whole", ...factItems(profiled.facts)) : "",
    ...warnings.map((warning) => element("p", "notice", warning)),
    profiled.latency ? latencyBlock(profiled.latency) : "",
    profiled.tail ? tailBlock(profiled.tail) : "",
    profiled.slowest
      ? block("slowest", element("h3", "whole", "Slowest calls"), slowCallsTable(profiled.slowest))
      : "",
    waitsBlock(index),
    ...kernelBlocks(row),
    edgesBlock("Callers", callers, !profiled.frame),
    edgesBlock(
      "Callees",
      callees,
      callees.some((edge) => edge.calls > 0),
    ),
  ];
}

export function watchDetails() {
  const details = byId("details", HTMLElement);
  watch([...FIGURE_CHOICES, "function", "details"], () => {
    const index = chosenFunction();
    details.hidden = index < 0;
    details.replaceChildren(...(index < 0 ? [] : detailsOf(index)));
  });
}
