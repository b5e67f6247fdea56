// The figures that `data.rs` embeds in the page. Times are in nanoseconds.

/**
 * Exclusive times that add up to wall time: what the measured groups leave, which is user time if
 * all were measured, then the nine kernel groups, then idle waits, which SCHED here lacks.
 * @typedef {number[]} Parts
 */

/**
 * The first part's time, then four numbers for each leaf: its index, calls, time, exclusive time.
 * @typedef {number[]} Cost
 */

/**
 * Which of a leaf's figures count towards one part, and towards which routine.
 * @typedef {object} Share
 * @property {number} part
 * @property {number | null} routine
 * @property {boolean} groupCalls
 * @property {boolean} routineCalls
 * @property {boolean} groupTime
 * @property {boolean} exclusive
 */

/**
 * A sort of kernel event.
 * @typedef {object} Leaf
 * @property {number} routine the one that has its exclusive time
 * @property {string} cause
 * @property {string | null} culprit
 * @property {boolean} outermost it is an entry from user mode
 * @property {Share[]} shares
 */

/**
 * One thread's wait.
 * @typedef {object} Link
 * @property {string | null} function
 * @property {number} time
 * @property {number} queued its waits for a CPU besides
 * @property {string} object
 * @property {string | null} waker
 * @property {string | null} share the part of the time that this waker ended, unless nearly all
 */

/** @typedef {{links: Link[], ending: string | null}} Chain */
/** @typedef {Chain & {occurrences: string, idle: boolean, functions: number[]}} Holdup */
/** @typedef {{time: number, at: string, thread: string, cause: string, chains: Chain[]}} SlowCall */

/**
 * @typedef {object} Finding
 * @property {string} text
 * @property {boolean} notable
 * @property {[string, number] | null} deeper a sort of view, and its function or part
 */

/**
 * A stretch of time.
 * @typedef {object} Period
 * @property {Finding[]} findings
 * @property {number} onCpu
 * @property {number} queued
 * @property {number} blocked
 * @property {number | null} idle a part of that, if the waits were recorded
 * @property {[number, number, Cost][]} costs node, calls, cost without callees
 * @property {Holdup[]} holdups
 * @property {[number, number]} moreHoldups those left out: not idle, and idle
 */

/** @typedef {Period & {from: number, to: number}} TimeColumn with Unix times in milliseconds */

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
 * @property {boolean} [frame] it comes from stacks: it has no calls, and its user time is sampled
 * @property {boolean} [throttled] its warnings say which part of the run it covers
 * @property {boolean[]} [dominated] by estimates: its own cost, that with library calls, its total
 * @property {[string, string][]} facts
 * @property {string[]} [warnings]
 * @property {Cost} [hidden] its callees, if it comes from a flat profile, which knows no callers
 * @property {SlowCall[]} [slowest]
 * @property {Latency} [latency]
 * @property {Tail} [tail]
 */

/**
 * The call tree, a column for each field. Parents come before their children.
 * @typedef {object} Paths
 * @property {number[]} parent
 * @property {number[]} function
 * @property {number[]} library the nodes that their callers take in, unless libraries are shown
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

/** @typedef {{heading: string, headers: string[], rows: [string[], string][]}} Listing */

/**
 * @typedef {object} Parallel
 * @property {string | null} finding about the last rank at the costliest collective
 * @property {Listing[]} listings
 * @property {number} ranks
 * @property {number[]} flows four numbers for each pair of ranks: from, to, bytes, messages
 */

/**
 * @typedef {object} Profile
 * @property {string} command
 * @property {[string, string][]} facts
 * @property {string[]} notices losses and warnings
 * @property {string[]} notes
 * @property {string} percentileCaveat
 * @property {string} outlierCaveat
 * @property {boolean} kernelMeasured
 * @property {boolean} divided the first part is user time
 * @property {{name: string, meaning: string, events: string, measured: boolean}[]} parts
 * @property {{part: number, name: string}[]} routines
 * @property {Leaf[]} leaves
 * @property {Profiled[]} functions the first stands for whole threads
 * @property {Paths} paths
 * @property {Period} whole
 * @property {TimeColumn[]} timeline empty unless it is a history
 * @property {Listing | null} programs
 * @property {Heat} heat
 * @property {Parallel} parallel
 */

/** @type {Profile} */
export const profile = JSON.parse(document.getElementById("profile")?.textContent ?? "");

export const USER = 0;
export const SCHED = profile.parts.findIndex((part) => part.name === "SCHED");
export const IDLE = profile.parts.length - 1;

/** The part that has each leaf's exclusive time. */
export const partOfLeaf = profile.leaves.map((leaf) => profile.routines[leaf.routine].part);

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/** @returns {Parts} */
export function noParts() {
  return profile.parts.map(() => 0);
}

/** @param {number} part */
export function isOnCpu(part) {
  return part !== SCHED && part !== IDLE;
}

/**
 * @param {Cost} cost
 * @param {(leaf: number, calls: number, time: number, exclusive: number) => void} visit
 */
export function forEachLeaf(cost, visit) {
  for (let at = 1; at < cost.length; at += 4) {
    visit(cost[at], cost[at + 1], cost[at + 2], cost[at + 3]);
  }
}

/**
 * The mark for a time that holds user time, if that was sampled.
 * @param {number} index the function's
 * @param {Parts} parts
 */
export function sampledMark(index, parts) {
  return profile.functions[index].frame && parts[USER] > 0 ? "~" : "";
}

export const hasOnlyFrames =
  profile.functions.length > 1 && profile.functions.slice(1).every((it) => it.frame);

/**
 * A choice of parts, and of the events that are counted with them.
 * @typedef {object} Measure
 * @property {string} name
 * @property {string} meaning
 * @property {string} events
 * @property {boolean} measured
 * @property {(part: number) => boolean} has
 * @property {(leaf: Leaf) => boolean} counts
 */

/**
 * @param {Parts} parts
 * @param {(part: number) => boolean} has
 */
export function timeIn(parts, has) {
  let time = 0;
  for (let part = 0; part < parts.length; part++) if (has(part)) time += parts[part];
  return time;
}

/** @type {Measure[]} the kernel on the CPU, then each part after the first */
export const kernelMeasures = profile.parts.map((part, index) =>
  index === USER
    ? {
        name: "kernel",
        meaning: "all groups on the CPU",
        events: "kernel entries",
        measured: profile.divided,
        has: (other) => other !== USER && isOnCpu(other),
        counts: (leaf) => leaf.outermost && isOnCpu(leaf.shares[0].part),
      }
    : {
        ...part,
        has: (other) => other === index,
        counts: (leaf) => leaf.shares.some((share) => share.part === index && share.groupCalls),
      },
);
