// The call tree with kernel groups, routines and causes as its leaves.
//
// It may be 100,000 deep, so nothing here recurses.

import { noParts, profile, SCHED, USER } from "./profile.js";

export class Frame {
  /** @type {Frame[]} functions, then kernel groups in their order; within each, widest first */
  children = [];
  depth = 0;
  calls = 0;
  /** Time in the frame itself. */
  own = 0;
  /** With its children, and without what the graph leaves out. */
  time = 0;
  /** With its children, and with everything. */
  wall = 0;
  /** @type {number[] | null} for a function, its `time` by part */
  parts = null;
  matches = false;
  /** The time in matching frames at or under this one, each instant once. */
  matchedTime = 0;

  /**
   * @param {Frame | null} parent
   * @param {string} name
   * @param {number} part
   * @param {number} owner the index of its function; for a kernel frame, of the function above
   */
  constructor(parent, name, part, owner) {
    this.parent = parent;
    this.name = name;
    this.part = part;
    this.owner = owner;
    if (parent) this.depth = parent.depth + 1;
    parent?.children.push(this);
  }

  /** This frame and all under it, parents first. */
  subtree() {
    /** @type {Frame[]} */
    const found = [this];
    for (const frame of found) for (const child of frame.children) found.push(child);
    return found;
  }
}

/**
 * @param {Frame} parent
 * @param {string} name
 * @param {number} part
 */
function kernelChild(parent, name, part) {
  const known = parent.children.find((child) => child.part === part && child.name === name);
  return known ?? new Frame(parent, name, part, parent.owner);
}

function buildFrames() {
  const { paths, functions, leaves, routines, parts } = profile;
  /** @type {Frame[]} */
  const nodes = [];
  paths.own.forEach((own, node) => {
    const owner = paths.function[node];
    const frame =
      node === 0
        ? new Frame(null, "all threads", USER, owner)
        : new Frame(nodes[paths.parent[node]], functions[owner].name, USER, owner);
    nodes.push(frame);
    frame.calls = paths.calls[node];
    frame.own = own[0];
    for (let at = 1; at < own.length; at += 3) {
      const { routine, cause } = leaves[own[at]];
      const { part, name } = routines[routine];
      let leaf = kernelChild(kernelChild(frame, parts[part].name, part), name, part);
      leaf.calls += own[at + 1];
      if (cause) {
        leaf = new Frame(leaf, cause, part, owner);
        leaf.calls = own[at + 1];
      }
      leaf.own += own[at + 2];
    }
  });
  return nodes[0];
}

export const rootFrame = buildFrames();
const childrenFirst = rootFrame.subtree().reverse();

/** @param {Frame} frame */
function sumParts(frame) {
  const parts = (frame.parts ?? noParts()).fill(0);
  parts[USER] = frame.own;
  for (const child of frame.children) {
    if (!child.parts) parts[child.part] += child.time;
    else for (let part = 0; part < parts.length; part++) parts[part] += child.parts[part];
  }
  frame.parts = parts;
}

/**
 * Sums the times and orders the children.
 * @param {boolean} onCpuOnly
 */
export function weighFrames(onCpuOnly) {
  for (const frame of childrenFirst) {
    frame.wall = frame.own;
    frame.time = onCpuOnly && frame.part === SCHED ? 0 : frame.own;
    for (const child of frame.children) {
      frame.wall += child.wall;
      frame.time += child.time;
    }
    if (frame.part === USER) sumParts(frame);
    if (frame.children.length > 1)
      frame.children.sort((a, b) => a.part - b.part || b.time - a.time);
  }
}

/**
 * Marks the frames whose name contains the query, and returns them widest first.
 * @param {string} query in lower case
 */
export function searchFrames(query) {
  const found = [];
  for (const frame of childrenFirst) {
    frame.matches = query !== "" && frame.time > 0 && frame.name.toLowerCase().includes(query);
    frame.matchedTime = 0;
    for (const child of frame.children) frame.matchedTime += child.matchedTime;
    if (frame.matches) {
      frame.matchedTime = frame.time;
      found.push(frame);
    }
  }
  return found.sort((a, b) => b.time - a.time || a.depth - b.depth);
}

/** @typedef {{function: number, calls: number, time: number}} Edge */

/**
 * Who called a function and whom it called. Under recursion an instant goes to the outermost
 * call's caller and to the innermost call's callee, so that both lists add up.
 * @param {number} index
 */
export function neighboursOf(index) {
  /** @type {Map<number, Edge>[]} */
  const [callers, callees] = [new Map(), new Map()];
  /** @type {(edges: Map<number, Edge>, other: number) => Edge} */
  const edgeTo = (edges, other) => {
    const edge = edges.get(other) ?? { function: other, calls: 0, time: 0 };
    edges.set(other, edge);
    return edge;
  };
  /** @type {[Frame, Edge | null][]} each with the callee that holds it, if one does */
  const pending = [[rootFrame, null]];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const frame = next[0];
    let holder = next[1];
    if (frame.parent?.owner === index) {
      holder = edgeTo(callees, frame.owner);
      holder.calls += frame.calls;
      if (frame.owner !== index) holder.time += frame.wall;
    }
    if (frame.parent && frame.owner === index) {
      const caller = edgeTo(callers, frame.parent.owner);
      caller.calls += frame.calls;
      if (!holder) caller.time += frame.wall;
      else if (holder.function !== index) holder.time -= frame.wall;
    }
    for (const child of frame.children) if (child.part === USER) pending.push([child, holder]);
  }
  /** @param {Map<number, Edge>} edges */
  const longestFirst = (edges) => [...edges.values()].sort((a, b) => b.time - a.time);
  return { callers: longestFirst(callers), callees: longestFirst(callees) };
}
