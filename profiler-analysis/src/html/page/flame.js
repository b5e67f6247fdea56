// The flame graph. It draws only the rows in view, and joins frames too narrow to see.

import { breakdown } from "./bars.js";
import {
  byId,
  element,
  fitted,
  freshContext,
  hideTooltip,
  pointOf,
  showTooltip,
  themed,
} from "./dom.js";
import { count, counted, duration, percent } from "./format.js";
import { makeFrames } from "./frames.js";
import { profile, sampledMark, USER } from "./profile.js";
import { amend, choose, chosen, watch } from "./state.js";
import { FIGURE_CHOICES, found, openFunction, shownParts } from "./view.js";

/** @import { Frame } from "./frames.js" */

const FRAME_HEIGHT = 22;
const STRIP_HEIGHT = 3;
const NARROWEST_FRAME = 2;

/**
 * A frame in its place, or a run of narrow neighbours of which `frame` is the widest.
 * @typedef {{frame: Frame, joined: number, time: number, matched: number, x: number, width: number}} Box
 */

/**
 * The boxes at each depth, with `zoomed` and its callers at full width.
 * @param {Frame} zoomed
 * @param {number} width
 */
function layOut(zoomed, width) {
  /** @type {(frame: Frame, x: number, width: number) => Box} */
  const boxOf = (frame, x, width) => {
    return { frame, joined: 0, time: frame.time, matched: frame.matched, x, width };
  };
  /** @type {Box[][]} */
  const rows = [];
  for (let frame = zoomed.parent; frame; frame = frame.parent) rows.push([boxOf(frame, 0, width)]);
  rows.reverse();
  const scale = width / zoomed.time;
  for (let row = [boxOf(zoomed, 0, width)]; row.length > 0; ) {
    rows.push(row);
    /** @type {Box[]} */
    const next = [];
    for (const parent of row.filter((box) => !box.joined)) {
      let x = parent.x;
      // User time lies between the callees and the kernel, as it comes first in a stacked bar.
      const { children, part, time } = parent.frame;
      const own = children.reduce((rest, child) => rest - child.time, time);
      let gap = part === USER ? own * scale : 0;
      /** @type {Box | null} */
      let run = null;
      for (const frame of children) {
        if (frame.part !== USER) [x, gap] = [x + gap, 0];
        const box = boxOf(frame, x, frame.time * scale);
        x += box.width;
        if (box.width >= NARROWEST_FRAME) {
          run = null;
          next.push(box);
        } else if (run?.frame.part === frame.part) {
          run.joined++;
          run.time += box.time;
          run.matched += box.matched;
          run.width += box.width;
        } else {
          run = { ...box, joined: 1 };
          next.push(run);
        }
      }
    }
    row = next;
  }
  return rows;
}

/** @param {Box} box */
function labelOf(box) {
  return box.joined > 1 ? `${count(box.joined)} narrow frames` : box.frame.name;
}

/**
 * A name that does not fit loses its modules first, since its neighbours often share those.
 * @param {string} name
 * @param {number} room
 */
function shortened(name, room) {
  return name.length <= room ? name : fitted(name.replace(/^(\w+::)+/, ""), room);
}

/**
 * Shows the kernel's share along a function's lower edge, because the kernel frames that make it
 * up may be far below, or each too narrow to see.
 * @param {CanvasRenderingContext2D} context
 * @param {Box} box
 * @param {number} y
 * @param {number[]} parts
 * @param {string[]} colours
 */
function drawKernelStrip(context, { x, width, time }, y, parts, colours) {
  const scale = (width - 1) / time;
  let left = x + parts[USER] * scale;
  for (let part = USER + 1; part < parts.length; part++) {
    context.fillStyle = colours[part];
    context.fillRect(left, y + FRAME_HEIGHT - 1 - STRIP_HEIGHT, parts[part] * scale, STRIP_HEIGHT);
    left += parts[part] * scale;
  }
}

/** @param {Frame} frame */
function zoomChoice(frame) {
  return { zoom: frame.parent ? frame.id : null };
}

export class FlameGraph {
  #canvas = byId("flame", HTMLCanvasElement);
  #scroller = byId("flame-scroller", HTMLElement);
  #reset = byId("flame-reset", HTMLButtonElement);
  #frames = makeFrames();
  #zoomed = this.#frames.root;
  /** @type {Box[][]} */
  #rows = [];

  constructor() {
    this.#reset.addEventListener("click", () => {
      choose({ zoom: null });
      this.#canvas.focus();
    });
    this.#scroller.addEventListener("scroll", () => this.#draw());
    this.#canvas.addEventListener("mousemove", (event) => this.#describe(event));
    this.#canvas.addEventListener("mouseleave", hideTooltip);
    this.#canvas.addEventListener("click", (event) => this.#open(this.#boxAt(event)?.frame, false));
    this.#canvas.addEventListener("keydown", (event) => this.#move(event));
    watch([...FIGURE_CHOICES, "search"], () => {
      this.#frames = makeFrames();
    });
    watch([...FIGURE_CHOICES, "search", "zoom"], () => this.#zoom());
  }

  /** Zooms to the widest match, then to each narrower one. */
  nextMatch() {
    const { matches } = this.#frames;
    const next = matches.at((matches.indexOf(this.#zoomed.path) + 1) % matches.length);
    if (next) amend({ zoom: String(next.node) });
  }

  refresh() {
    const width = this.#canvas.clientWidth;
    this.#rows = layOut(this.#zoomed, width);
    byId("flame-extent", HTMLElement).style.height = `${this.#rows.length * FRAME_HEIGHT}px`;
    // A new height may bring a scroll bar, or take it away.
    if (this.#canvas.clientWidth !== width) {
      this.#rows = layOut(this.#zoomed, this.#canvas.clientWidth);
    }
    this.#reset.hidden = !this.#zoomed.parent;
    byId("flame-status", HTMLElement).textContent = this.#status();
    this.#draw();
  }

  #status() {
    const { root, matches } = this.#frames;
    /** @param {number} time */
    const share = (time) => `${duration(time)}, ${percent(time, root.time)} of all`;
    if (found && matches.length === 0) return "No frame matches";
    if (found) {
      const places = counted(matches.length, "call path");
      return `Matches on ${places}: ${share(root.matched)}. Enter zooms to each.`;
    }
    if (this.#zoomed.parent) return `${this.#zoomed.name}: ${share(this.#zoomed.time)}`;
    return `Click a frame to zoom. The gap under a function is its own ${profile.parts[USER].name} time.`;
  }

  /**
   * @param {Frame | undefined} frame
   * @param {boolean} takesFocus whether the details do
   */
  #open(frame, takesFocus) {
    if (frame) openFunction(frame.path.function, zoomChoice(frame), takesFocus);
  }

  #zoom() {
    const frame = this.#frames.root.find(chosen("zoom") ?? "0");
    this.#zoomed = frame;
    hideTooltip();
    this.refresh();
    const fromTop = frame.depth * FRAME_HEIGHT - this.#scroller.scrollTop;
    if (fromTop < 0 || fromTop > this.#scroller.clientHeight - 4 * FRAME_HEIGHT) {
      this.#scroller.scrollTop = (frame.depth - 3) * FRAME_HEIGHT;
      this.#draw();
    }
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    const { parent, children } = this.#zoomed;
    const siblings = parent?.children ?? [];
    const place = siblings.indexOf(this.#zoomed);
    /** @type {Record<string, Frame | null | undefined>} */
    const targets = {
      ArrowUp: parent,
      ArrowDown: children.at(0),
      ArrowLeft: siblings[place - 1],
      ArrowRight: siblings[place + 1],
      Escape: this.#frames.root,
    };
    if (event.key !== "Enter" && !(event.key in targets)) return;
    event.preventDefault();
    const target = targets[event.key];
    if (target) amend(zoomChoice(target));
    if (event.key === "Enter") this.#open(this.#zoomed, true);
  }

  /** @param {MouseEvent} event */
  #boxAt(event) {
    const { x, y } = pointOf(event, this.#canvas);
    const row = this.#rows[Math.floor((y + this.#scroller.scrollTop) / FRAME_HEIGHT)];
    return row?.findLast((box) => x >= Math.floor(box.x) && x < box.x + Math.max(box.width, 1));
  }

  /** @param {MouseEvent} event */
  #describe(event) {
    const box = this.#boxAt(event);
    if (!box) return hideTooltip();
    const { frame } = box;
    const { function: owner, total } = frame.path;
    const mark = frame.part === USER ? sampledMark(owner, total) : "";
    const figures = [
      mark + duration(box.time),
      `${percent(box.time, this.#frames.root.time)} of all`,
    ];
    const isOne = box.joined <= 1;
    if (isOne && frame.calls > 0) figures.push(counted(frame.calls, "call"));
    const content = [element("h2", "", fitted(labelOf(box), 200)), figures.join(" · ")];
    if (isOne && frame.part === USER) {
      content.push(...breakdown(shownParts(total)));
    } else if (frame.part !== USER) {
      const { name, meaning } = profile.parts[frame.part];
      const where = `${name} (${meaning}) under ${profile.functions[owner].name}`;
      content.push(element("p", "hint", fitted(where, 200)));
    }
    showTooltip(event, content);
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#scroller;
    const context = freshContext(
      this.#canvas,
      Math.min(clientHeight, this.#rows.length * FRAME_HEIGHT),
    );
    const letter = context.measureText("m").width;
    const colours = profile.parts.map((_, part) => themed(`part-${part}`));
    const [onFrame, onCard] = [themed("on-frame"), themed("text")];
    const first = Math.floor(scrollTop / FRAME_HEIGHT);
    const inView = this.#rows.slice(first, first + Math.ceil(clientHeight / FRAME_HEIGHT) + 1);
    for (const box of inView.flat()) {
      const { frame, x, width } = box;
      const y = frame.depth * FRAME_HEIGHT - scrollTop;
      const isLit = found
        ? box.joined
          ? box.matched > 0
          : frame.matches
        : frame.depth >= this.#zoomed.depth && box.joined <= 1;
      context.globalAlpha = isLit ? 1 : 0.3;
      context.fillStyle = colours[frame.part];
      context.beginPath();
      context.roundRect(x, y, Math.max(width - 1, Math.min(1, width * 4)), FRAME_HEIGHT - 1, 3);
      context.fill();
      if (frame.part === USER && !box.joined) {
        drawKernelStrip(context, box, y, shownParts(frame.path.total), colours);
      }

      const room = (width - 10) / letter;
      const [label, time] = [labelOf(box), duration(box.time)];
      context.globalAlpha = isLit ? 1 : 0.7;
      context.fillStyle = isLit ? onFrame : onCard;
      context.fillText(shortened(label, room), x + 5, y + FRAME_HEIGHT / 2, width - 8);
      if (label.length + time.length + 2 <= room) {
        context.globalAlpha *= 0.68;
        context.fillText(time, x + width - 6 - time.length * letter, y + FRAME_HEIGHT / 2);
      }
    }
  }
}
