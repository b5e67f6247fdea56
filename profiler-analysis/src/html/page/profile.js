// The figures that `data.rs` embeds in the page. Times are in nanoseconds.

/**
 * Exclusive times that add up to wall time: user time, then the nine kernel groups. Where the
 * kernel was not measured, the first is all of the wall time.
 * @typedef {number[]} Parts
 */

/**
 * User time, then four numbers for each kernel routine: its index, calls, time, exclusive time.
 * @typedef {number[]} Cost
 */

/**
 * @typedef {object} Latency
 * @property {[number, number, number, number, number]} marks least, p50, p90, p99, most
 * @property {[number, number, number][]} buckets shortest, longest, calls
 */

/**
 * @typedef {object} Tail
 * @property {string} sentence
 * @property {[string, number, number, boolean][]} causes name, typical time, slow time, blamed
 */

/**
 * @typedef {object} Profiled a function over all its call paths and threads
 * @property {string} name
 * @property {number} calls
 * @property {Cost} total with callees; recursion is counted once
 * @property {Cost} own
 * @property {[number, number, number][]} groups part, calls and time with callees
 * @property {[string, string][]} facts
 * @property {string[]} [warnings]
 * @property {boolean} [lacksPaths] it comes from a flat profile, which knows no callers
 * @property {[string, string, Parts][]} [slowest] time of day, thread, cost
 * @property {Latency} [latency]
 * @property {Tail} [tail]
 */

/**
 * The call tree, a column for each field. Parents come before their children.
 * @typedef {object} Paths
 * @property {number[]} parent
 * @property {number[]} function
 * @property {number[]} calls
 * @property {number[][]} own user time, then for each leaf its index, calls and exclusive time
 */

/**
 * @typedef {object} HeatRow
 * @property {number} function
 * @property {number[][]} parts for each part, a time for each column; empty if all are 0
 * @property {number[]} absent the columns that never ran the function
 */

/**
 * @typedef {object} Heat
 * @property {string} unit what a column is: "thread" or "rank"
 * @property {[string, string][]} columns a short and a full label
 * @property {HeatRow[]} rows
 * @property {{column: number, function: number, sentence: string}[]} outliers the worst first
 * @property {number} outlierCount with those left out
 */

/**
 * @typedef {object} Profile
 * @property {string} command
 * @property {[string, string][]} facts
 * @property {string[]} notices losses and warnings
 * @property {string[]} notes
 * @property {boolean} kernelMeasured
 * @property {{name: string, measured: boolean}[]} parts
 * @property {{part: number, name: string}[]} routines
 * @property {{routine: number, cause: string}[]} leaves
 * @property {Profiled[]} functions the first stands for whole threads
 * @property {Paths} paths
 * @property {Heat} heat
 */

/** @type {Profile} */
export const profile = JSON.parse(document.getElementById("profile")?.textContent ?? "");

export const USER = 0;
export const SCHED = profile.parts.findIndex((part) => part.name === "SCHED");

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/** @returns {Parts} */
export function noParts() {
  return profile.parts.map(() => 0);
}

/** @param {Cost} cost */
export function routinesOf(cost) {
  const routines = [];
  for (let at = 1; at < cost.length; at += 4) {
    const [index, calls, time, exclusive] = cost.slice(at, at + 4);
    routines.push({ ...profile.routines[index], calls, time, exclusive });
  }
  return routines;
}

/** @param {Cost} cost */
export function partsOf(cost) {
  const parts = noParts();
  parts[USER] = cost[0];
  for (let at = 1; at < cost.length; at += 4) {
    parts[profile.routines[cost[at]].part] += cost[at + 3];
  }
  return parts;
}

/** @param {Cost} cost */
export function wallOf(cost) {
  let wall = cost[0];
  for (let at = 4; at < cost.length; at += 4) wall += cost[at];
  return wall;
}

/**
 * A way to get one time out of parts.
 * @typedef {{name: string, measured: boolean, of: (parts: Parts) => number}} Measure
 */

/** @type {Measure} */
export const wallMeasure = { name: "Wall time", measured: true, of: sum };

/** @type {Measure} */
export const userMeasure = {
  name: "User",
  measured: profile.kernelMeasured,
  of: (parts) => parts[USER],
};

/** @type {Measure[]} the whole kernel, then each group */
export const kernelMeasures = profile.parts.map((part, index) =>
  index === USER
    ? { name: "KERNEL", measured: profile.kernelMeasured, of: (parts) => sum(parts) - parts[USER] }
    : { ...part, of: (parts) => parts[index] },
);
