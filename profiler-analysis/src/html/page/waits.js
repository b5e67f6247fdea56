// What held threads up, and who took their CPUs.

import { chainPicture } from "./chain.js";
import { byId, element } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { forEachLeaf, IDLE, profile } from "./profile.js";
import { sortedTable } from "./sorting.js";
import { bindSelect, watch } from "./state.js";
import { chosenHoldups, chosenPeriods, FIGURE_CHOICES, tree } from "./view.js";

/** @import { Holdup } from "./profile.js" */

/**
 * The largest first.
 * @param {string} id
 * @param {Holdup[]} holdups
 */
export function holdupList(id, holdups, first = 3) {
  const sorted = holdups.toSorted((a, b) => b.links[0].time - a.links[0].time);
  /** @param {Holdup} holdup */
  const cell = (holdup) => {
    const picture = chainPicture(holdup, sorted[0].links[0].time);
    return element("div", "holdup", picture, element("p", "hint", holdup.occurrences));
  };
  return sortedTable(id, [{ title: "", className: "words", cell }], sorted, { first });
}

/** @param {boolean} isIdle */
function showWaits(isIdle) {
  const periods = chosenPeriods();
  const holdups = chosenHoldups().filter((it) => it.idle === isIdle);
  const more = periods.reduce((all, period) => all + period.moreHoldups[Number(isIdle)], 0);
  const none = element("p", "", `No thread was ${isIdle ? "idle" : "held up"}.`);
  byId("holdups", HTMLElement).replaceChildren(
    holdups.length > 0 ? holdupList("waits", holdups) : none,
    more > 0
      ? element("p", "hint", `${counted(more, "smaller cause")}: see ktau report --waits`)
      : "",
  );
}

function showCulprits() {
  /** @type {Map<string, {name: string, calls: number, time: number}>} */
  const culprits = new Map();
  for (const cost of tree.paths.flatMap((path) => path.costs)) {
    forEachLeaf(cost, (leaf, calls, _, time) => {
      const name = profile.leaves[leaf].culprit;
      if (name === null) return;
      const culprit = culprits.get(name) ?? { name, calls: 0, time: 0 };
      culprits.set(name, culprit);
      culprit.calls += calls;
      culprit.time += time;
    });
  }
  byId("culprits", HTMLElement).hidden = culprits.size === 0;
  const table = sortedTable(
    "culprits",
    [
      { title: "Culprit", key: (it) => it.name, cell: (it) => it.name },
      { title: "Events", key: (it) => it.calls, cell: (it) => count(it.calls) },
      { title: "Time", key: (it) => it.time, cell: (it) => duration(it.time) },
    ],
    [...culprits.values()],
    { sort: "-Time" },
  );
  byId("culprit-table", HTMLElement).replaceChildren(table);
}

export function watchWaits() {
  byId("waits", HTMLElement).hidden = !profile.parts[IDLE].measured;
  const chosenSort = bindSelect(byId("waits-of", HTMLSelectElement), "waits-of", "held");
  watch([...FIGURE_CHOICES, "waits"], () => showWaits(chosenSort() === "idle"));
  watch([...FIGURE_CHOICES, "culprits"], showCulprits);
}
