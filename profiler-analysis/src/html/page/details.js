// Everything about one function.

import { notMeasured, partLabel, stackedBar } from "./bars.js";
import { button, byId, element, factItems, shortTable } from "./dom.js";
import { count, counted, duration, percent } from "./format.js";
import { neighboursOf } from "./frames.js";
import { partsOf, profile, routinesOf, sum, USER, wallOf } from "./profile.js";

/** @import { Edge } from "./frames.js" */
/** @import { Latency, Profiled, Tail } from "./profile.js" */

const MARK_NAMES = ["min", "p50", "p90", "p99", "max"];
const MOST_HISTOGRAM_BARS = 60;

/**
 * @param {string} id
 * @param {Node[]} content
 */
function block(id, ...content) {
  const made = element("div", "", ...content);
  made.id = id;
  return made;
}

/** @param {Profiled} profiled */
function groupsBlock(profiled) {
  const parts = partsOf(profiled.total);
  const rows = parts.flatMap((exclusive, part) => {
    if (!profile.parts[part].measured) return [[partLabel(part), "", "", notMeasured(), ""]];
    const group = profiled.groups.find(([index]) => index === part);
    if (!group && part !== USER) return [];
    const [calls, time] = group ? [count(group[1]), duration(group[2])] : ["", ""];
    return [[partLabel(part), calls, time, duration(exclusive), percent(exclusive, sum(parts))]];
  });
  const headings = ["Group", "Calls", "Time", "Exclusive", "Share"];
  const table = shortTable(headings, rows, (cells) => cells, rows.length);
  return block("groups", element("h3", "", "Time, with callees"), stackedBar(parts), table);
}

/** @param {Profiled} profiled */
function routinesBlock(profiled) {
  const routines = routinesOf(profiled.total).sort((a, b) => b.exclusive - a.exclusive);
  if (routines.length === 0) return "";
  const table = shortTable(["Routine", "Calls", "Time", "Exclusive"], routines, (routine) => [
    partLabel(routine.part, routine.name),
    count(routine.calls),
    duration(routine.time),
    duration(routine.exclusive),
  ]);
  return block("routines", element("h3", "", "Kernel routines, with callees"), table);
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
    element("h3", "", "Latency"),
    element("dl", "facts", ...marks),
    ...picture,
  );
}

/** @param {Tail} tail */
function tailBlock({ sentence, causes }) {
  const isBlamed = causes.some(([, , , blamed]) => blamed);
  const finding = element("p", isBlamed ? "finding" : "hint", sentence);
  if (!isBlamed) return block("tail", finding);
  /** @param {Tail["causes"][number]} cause */
  const cellsOf = ([name, typical, slow, blamed]) => {
    const label = element(blamed ? "b" : "span", "", name);
    label.title = name;
    return [label, duration(typical), duration(slow)];
  };
  return block(
    "tail",
    finding,
    shortTable(["Cause", "Typical call", "Slow call"], causes, cellsOf, 3),
  );
}

/** @param {NonNullable<Profiled["slowest"]>} calls */
function slowestBlock(calls) {
  const longest = sum(calls[0][2]);
  const table = shortTable(["Thread", "At (UTC)", "", "Time"], calls, ([time, thread, parts]) => {
    const label = element("span", "", thread);
    label.title = thread;
    return [label, time.slice(11, -1), stackedBar(parts, longest), duration(sum(parts))];
  });
  return block("slowest", element("h3", "", "Slowest calls"), table);
}

/**
 * @param {string} title
 * @param {Edge[]} edges
 * @param {(index: number) => void} select
 */
function edgesBlock(title, edges, select) {
  if (edges.length === 0) return "";
  const table = shortTable(["Function", "Calls", "Time"], edges, (edge) => [
    button("name", profile.functions[edge.function].name, () => select(edge.function)),
    count(edge.calls),
    duration(edge.time),
  ]);
  return block(title.toLowerCase(), element("h3", "", title), table);
}

/**
 * @param {number} index
 * @param {(index: number) => void} select goes on to another function
 */
export function showDetails(index, select) {
  const profiled = profile.functions[index];
  const { callers, callees } = profiled.lacksPaths
    ? { callers: [], callees: [] }
    : neighboursOf(index);
  const facts = factItems([
    ["calls", count(profiled.calls)],
    ["total", duration(wallOf(profiled.total))],
    ["self", duration(wallOf(profiled.own))],
    ...profiled.facts,
  ]);
  const details = byId("details", HTMLElement);
  details.scrollTop = 0;
  details.replaceChildren(
    element("h2", "", profiled.name),
    element("dl", "facts", ...facts),
    ...(profiled.warnings ?? []).map((warning) => element("p", "notice", warning)),
    profiled.latency ? latencyBlock(profiled.latency) : "",
    profiled.tail ? tailBlock(profiled.tail) : "",
    profile.kernelMeasured ? groupsBlock(profiled) : "",
    routinesBlock(profiled),
    edgesBlock("Callers", callers, select),
    edgesBlock("Callees", callees, select),
    profiled.slowest ? slowestBlock(profiled.slowest) : "",
  );
}
