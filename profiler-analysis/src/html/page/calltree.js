// The call tree of some periods, and its sums by function.
//
// It may be 100,000 deep, so nothing here recurses.

import { forEachLeaf, noParts, partOfLeaf, profile, USER } from "./profile.js";

/** @import { Cost, Parts, Period } from "./profile.js" */

/** One call path. */
export class Path {
  /** @type {Path[]} */
  callees = [];
  /** @type {Cost[]} together they are its cost without callees */
  costs = [];
  calls = 0;
  total = noParts();
  /** Whether it lies within another call of its function, whose total covers it. */
  isRecursive = false;

  /**
   * @param {Path | null} parent
   * @param {number} node its place in `profile.paths`
   * @param {number} index its place in the tree
   */
  constructor(parent, node, index) {
    this.parent = parent;
    this.node = node;
    this.index = index;
    this.function = profile.paths.function[node];
    parent?.callees.push(this);
  }
}

/** @typedef {{index: number, calls: number | null, own: Parts, total: Parts}} FunctionRow */
/** @typedef {{function: number, calls: number, time: Parts | null}} Edge null if all are recursive */

/**
 * @param {Parts} parts
 * @param {Cost} cost
 */
function addCost(parts, cost) {
  parts[USER] += cost[0];
  for (let at = 1; at < cost.length; at += 4) parts[partOfLeaf[cost[at]]] += cost[at + 3];
}

/**
 * @param {Parts} parts
 * @param {Parts} more
 */
function addParts(parts, more) {
  for (let part = 0; part < parts.length; part++) parts[part] += more[part];
}

export class CallTree {
  /** @type {Path[]} parents first */
  paths = [new Path(null, 0, 0)];
  /** @type {Path[]} for each node of `profile.paths`, the path that has its cost */
  ofNode = [this.paths[0]];
  /** @type {FunctionRow[]} */
  functions = profile.functions.map(({ frame }, index) => {
    return { index, calls: frame || index === 0 ? null : 0, own: noParts(), total: noParts() };
  });

  /**
   * @param {Period[]} periods
   * @param {boolean} showsLibraries
   */
  constructor(periods, showsLibraries) {
    this.#grow(new Set(showsLibraries ? [] : profile.paths.library));
    for (const [node, calls, cost] of periods.flatMap((period) => period.costs)) {
      this.ofNode[node].calls += calls;
      this.ofNode[node].costs.push(cost);
    }
    this.#markRecursion();
    for (const path of this.paths.toReversed()) {
      const row = this.functions[path.function];
      for (const cost of path.costs) {
        addCost(path.total, cost);
        addCost(row.own, cost);
      }
      if (row.calls !== null) row.calls += path.calls;
      if (!path.isRecursive) addParts(row.total, path.total);
      if (path.parent) addParts(path.parent.total, path.total);
    }
    profile.functions.forEach(({ hidden }, index) => {
      if (hidden) addCost(this.functions[index].total, hidden);
    });
  }

  /** @param {Set<number>} hidden */
  #grow(hidden) {
    const { parent: parents, function: functions } = profile.paths;
    /** @type {Map<number, Path>} */
    const known = new Map();
    for (let node = 1; node < parents.length; node++) {
      const parent = this.ofNode[parents[node]];
      const key = parent.index * profile.functions.length + functions[node];
      let path = hidden.has(node) ? parent : known.get(key);
      if (!path) {
        path = new Path(parent, node, this.paths.length);
        this.paths.push(path);
        if (hidden.size > 0) known.set(key, path);
      }
      this.ofNode.push(path);
    }
  }

  #markRecursion() {
    const open = new Uint32Array(profile.functions.length);
    /** @type {(Path | number)[]} a path to enter, or a function to leave */
    const pending = [this.paths[0]];
    for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
      if (typeof next === "number") {
        open[next]--;
        continue;
      }
      next.isRecursive = open[next.function]++ > 0;
      pending.push(next.function);
      for (const callee of next.callees) pending.push(callee);
    }
  }

  /**
   * Each function's count of some events.
   * @param {boolean[]} isCounted by leaf
   * @param {boolean} withCallees
   */
  tally(isCounted, withCallees) {
    const ofPath = new Float64Array(this.paths.length);
    const sums = new Float64Array(this.functions.length);
    for (const path of this.paths.toReversed()) {
      for (const cost of path.costs) {
        forEachLeaf(cost, (leaf, calls) => {
          if (isCounted[leaf]) ofPath[path.index] += calls;
        });
      }
      if (!withCallees || !path.isRecursive) sums[path.function] += ofPath[path.index];
      if (withCallees && path.parent) ofPath[path.parent.index] += ofPath[path.index];
    }
    return sums;
  }

  /**
   * For each path, the innermost path of a function at or above it.
   * @param {number} index
   */
  #holders(index) {
    /** @type {(Path | null)[]} */
    const holders = [];
    for (const path of this.paths) {
      holders.push(path.function === index ? path : path.parent && holders[path.parent.index]);
    }
    return holders;
  }

  /**
   * The costs of a function, without its callees and with them.
   * @param {number} index
   */
  costsOf(index) {
    const holders = this.#holders(index);
    const within = this.paths.filter((path) => holders[path.index]);
    const { hidden } = profile.functions[index];
    return {
      own: within.flatMap((path) => (path.function === index ? path.costs : [])),
      total: within.flatMap((path) => path.costs).concat(hidden ? [hidden] : []),
    };
  }

  /**
   * Who called a function and whom it called, itself apart. Under recursion an instant goes to the
   * outermost call's caller and to the innermost call's callee, so that both lists add up.
   * @param {number} index
   */
  neighboursOf(index) {
    /** @type {Map<number, Edge>[]} */
    const [callers, callees] = [new Map(), new Map()];
    /** @type {(edges: Map<number, Edge>, other: number, calls: number) => Edge} */
    const edgeTo = (edges, other, calls) => {
      const edge = edges.get(other) ?? { function: other, calls: 0, time: null };
      edges.set(other, edge);
      edge.calls += calls;
      return edge;
    };
    /** @type {(Parts | null)[]} for each path, the time of the callee that holds it */
    const holders = [];
    let selfCalls = 0;
    for (const path of this.paths) {
      const { parent } = path;
      let holder = parent && holders[parent.index];
      if (path.function === index) {
        holder = null;
        if (parent?.function === index) selfCalls += path.calls;
        else if (parent) {
          const caller = edgeTo(callers, parent.function, path.calls);
          if (!path.isRecursive) addParts(timeOf(caller), path.total);
        }
      } else if (parent?.function === index) {
        holder = timeOf(edgeTo(callees, path.function, path.calls));
      }
      if (holder) for (const cost of path.costs) addCost(holder, cost);
      holders.push(holder);
    }
    return { callers: [...callers.values()], callees: [...callees.values()], selfCalls };
  }
}

/** @param {Edge} edge */
function timeOf(edge) {
  edge.time ??= noParts();
  return edge.time;
}
