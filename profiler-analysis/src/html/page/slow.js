// The slowest calls, each beside its cause.

import { chainPicture } from "./chain.js";
import { byId, element } from "./dom.js";
import { duration } from "./format.js";
import { profile } from "./profile.js";
import { sortedTable } from "./sorting.js";
import { watch } from "./state.js";
import { functionColumn } from "./view.js";

/** @import { SlowCall } from "./profile.js" */
/** @import { Column } from "./sorting.js" */

/** @type {Column<SlowCall>[]} */
const SLOW_COLUMNS = [
  {
    title: "Time",
    className: "narrow",
    key: (call) => call.time,
    cell: (call) => duration(call.time),
  },
  {
    title: "Cause",
    className: "words",
    key: (call) => call.cause,
    cell: ({ cause, chains, time, thread }) =>
      element(
        "div",
        "",
        element("p", "", cause || "not measured"),
        ...chains.map((chain) => chainPicture(chain, time)),
        element("p", "hint", `in ${thread}`),
      ),
  },
  { title: "At (UTC)", key: (call) => call.at, cell: (call) => call.at.slice(11, -1) },
];

/** @param {SlowCall[]} calls */
export function slowCallsTable(calls) {
  return sortedTable("details-slowest", SLOW_COLUMNS, calls, { sort: "-Time" });
}

/** Those of all functions that had a quicker call to set against them. */
export function watchSlowCalls() {
  const calls = profile.functions.flatMap(({ slowest = [], latency }, index) => {
    const typical = latency?.marks[1] ?? Infinity;
    return slowest.filter((call) => call.time >= 2 * typical).map((call) => ({ ...call, index }));
  });
  byId("slow", HTMLElement).hidden = calls.length === 0;
  watch(["slow"], () => {
    /** @type {Column<(typeof calls)[number]>} */
    const names = { ...functionColumn("slow", (call) => call.index), className: "narrow" };
    const table = sortedTable("slow", [names, ...SLOW_COLUMNS], calls, { first: 5, sort: "-Time" });
    byId("slow-calls", HTMLElement).replaceChildren(table);
  });
}
