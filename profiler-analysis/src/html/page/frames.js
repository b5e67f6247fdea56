// The frames of the flame graph: call paths, with kernel groups, routines and causes under them.
// Only those that are drawn are ever made.

import { forEachLeaf, partOfLeaf, profile, USER } from "./profile.js";
import { found, isShown, shownTime, tree } from "./view.js";

/** @import { Path } from "./calltree.js" */

export class Frame {
  depth = 0;
  time = 0;
  calls = 0;
  /** The time at or under it that matches the search. */
  matched = 0;
  /** @type {Frame[]} */
  #children = [];
  #isGrown = false;

  /**
   * @param {Frame | null} parent
   * @param {Path} path for a kernel frame, that of the function above
   * @param {string} name
   * @param {number} part
   * @param {Float64Array} matchedTimes by path
   */
  constructor(parent, path, name, part, matchedTimes) {
    this.parent = parent;
    this.path = path;
    this.name = name;
    this.part = part;
    this.matchedTimes = matchedTimes;
    if (parent) this.depth = parent.depth + 1;
    if (part !== USER) return;
    this.time = shownTime(path.total);
    this.calls = parent ? path.calls : 0;
    this.matched = matchedTimes[path.index];
  }

  /**
   * What the URL calls it.
   * @returns {string}
   */
  get id() {
    return this.part === USER ? String(this.path.node) : `${this.parent?.id}/${this.name}`;
  }

  get matches() {
    return this.part === USER ? found?.functions[this.path.function] === true : this.matched > 0;
  }

  /** Functions, then kernel groups in their order; within each, the widest first. */
  get children() {
    if (this.part === USER && !this.#isGrown) this.#grow();
    if (!this.#isGrown) this.#children.sort((a, b) => a.part - b.part || b.time - a.time);
    this.#isGrown = true;
    return this.#children;
  }

  #grow() {
    for (const callee of this.path.callees) {
      const { name } = profile.functions[callee.function];
      const frame = new Frame(this, callee, name, USER, this.matchedTimes);
      if (frame.time > 0) this.#children.push(frame);
    }
    /** @type {Map<string, Frame>} */
    const kernel = new Map();
    for (const cost of this.path.costs) {
      forEachLeaf(cost, (leaf, calls, _, time) => {
        if (time > 0 && isShown(partOfLeaf[leaf])) this.#addLeaf(kernel, leaf, calls, time);
      });
    }
  }

  /**
   * @param {Map<string, Frame>} kernel the kernel frames so far, by id
   * @param {number} leaf
   * @param {number} calls
   * @param {number} time
   */
  #addLeaf(kernel, leaf, calls, time) {
    const { routine, cause, shares } = profile.leaves[leaf];
    const { part, name } = profile.routines[routine];
    const isCall = shares.some((share) => share.exclusive && share.routineCalls);
    /** @type {Frame} */
    let parent = this;
    for (const label of [profile.parts[part].name, name, ...(cause ? [cause] : [])]) {
      const id = `${parent.id}/${label}`;
      const frame = kernel.get(id) ?? new Frame(parent, this.path, label, part, this.matchedTimes);
      if (!kernel.has(id)) parent.#children.push(frame);
      kernel.set(id, frame);
      frame.time += time;
      if (parent !== this && isCall) frame.calls += calls;
      if (found?.leaves[leaf]) frame.matched += time;
      parent = frame;
    }
  }

  /**
   * The frame under this root that has an id, or else the nearest one above it that has any time.
   * @param {string} id
   */
  find(id) {
    /** @type {Path[]} */
    const paths = [];
    /** @type {Path | null | undefined} */
    let path = tree.ofNode[Number.parseInt(id, 10)];
    for (; path?.parent; path = path.parent) paths.push(path);
    /** @type {Frame} */
    let frame = this;
    for (;;) {
      const callee = paths.pop();
      const next = frame.children.find((child) =>
        callee ? child.path === callee : child.part !== USER && `${id}/`.startsWith(`${child.id}/`),
      );
      if (!next) return frame;
      frame = next;
    }
  }
}

/** The root frame, and the paths that match the search or hold kernel time that does, widest first. */
export function makeFrames() {
  const matchedTimes = new Float64Array(tree.paths.length);
  /** @type {[Path, number][]} */
  const matches = [];
  for (const path of found ? tree.paths.toReversed() : []) {
    let own = 0;
    for (const cost of path.costs) {
      forEachLeaf(cost, (leaf, _calls, _time, time) => {
        if (found?.leaves[leaf] && isShown(partOfLeaf[leaf])) own += time;
      });
    }
    if (found?.functions[path.function] && path.parent) {
      own = shownTime(path.total);
      matchedTimes[path.index] = 0;
    }
    matchedTimes[path.index] += own;
    if (own > 0) matches.push([path, own]);
    if (path.parent) matchedTimes[path.parent.index] += matchedTimes[path.index];
  }
  matches.sort(([a, ofA], [b, ofB]) => ofB - ofA || a.index - b.index);
  const root = new Frame(null, tree.paths[0], "all threads", USER, matchedTimes);
  return { root, matches: matches.map(([path]) => path) };
}
