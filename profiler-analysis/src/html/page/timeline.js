// The timeline of a history, from which a window is picked.

import { byId, element, keyed } from "./dom.js";
import { counted, duration, span, timeOfDay } from "./format.js";
import { profile, sum } from "./profile.js";
import { amend, choose, watch } from "./state.js";
import { offCpuStates } from "./summary.js";
import { chosenColumns } from "./view.js";

/** @import { TimeColumn } from "./profile.js" */

/**
 * Names, colours and times, without idle time.
 * @param {TimeColumn} column
 * @returns {[string, string, number][]}
 */
function activeStates(column) {
  const waits = offCpuStates(column).filter(([name]) => name !== "idle" && name !== "blocked");
  return [["on the CPU", "part-0", column.onCpu], ...waits];
}

/**
 * How many threads were in a state, on average.
 * @param {TimeColumn} column
 * @param {number} time
 */
function threadsIn({ from, to }, time) {
  return time / 1e6 / Math.max(1, to - from);
}

/**
 * @param {number} a a column at one end
 * @param {number} b the one at the other
 */
function windowChoice(a, b) {
  const [first, last] = [Math.min(a, b), Math.max(a, b)].map((at) => profile.timeline[at]);
  return { window: `${first.from},${last.to}`, zoom: null };
}

export class Timeline {
  #place = byId("columns", HTMLElement);
  /** The column at which a drag, or a choice with Shift, began. */
  #anchor = 0;
  #isDragging = false;

  constructor() {
    const columns = profile.timeline;
    byId("timeline", HTMLElement).hidden = columns.length < 2;
    if (columns.length < 2) return;
    const heights = columns.map((it) =>
      threadsIn(it, sum(activeStates(it).map((state) => state[2]))),
    );
    const tallest = Math.max(...heights);
    this.#place.append(...columns.map((column, at) => this.#bar(column, at, tallest)));
    this.#describeAxes(tallest);
    byId("timeline-reset", HTMLButtonElement).addEventListener("click", () => {
      choose({ window: null });
      this.#focus(this.#anchor);
    });
    addEventListener("pointerup", () => {
      this.#isDragging = false;
    });
    watch(["window"], () => this.#mark());
  }

  /**
   * @param {TimeColumn} column
   * @param {number} at
   * @param {number} tallest
   */
  #bar(column, at, tallest) {
    const states = activeStates(column);
    const pieces = states.map(([, colour, time]) => {
      const piece = element("span");
      const height = (100 * threadsIn(column, time)) / (tallest || 1);
      piece.style.cssText = `height: ${height}%; background: var(--${colour})`;
      return piece;
    });
    const isNotable = column.findings.some((finding) => finding.notable);
    const bar = keyed(element("button", isNotable ? "notable" : "", ...pieces), `column ${at}`);
    bar.title = [span(column), ...states.map(([name, , time]) => `${duration(time)} ${name}`)].join(
      "\n",
    );
    bar.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.#isDragging = true;
      this.#pick(at, event.shiftKey, choose);
    });
    bar.addEventListener("pointerenter", () => {
      if (this.#isDragging) this.#pick(at, true, amend);
    });
    bar.addEventListener("keydown", (event) => this.#press(event, at));
    return bar;
  }

  /**
   * @param {number} at
   * @param {boolean} extend
   * @param {typeof choose} make
   */
  #pick(at, extend, make) {
    if (!extend) this.#anchor = at;
    make(windowChoice(this.#anchor, at));
    this.#focus(at);
  }

  /**
   * All columns are one stop for Tab.
   * @param {number} at
   */
  #focus(at) {
    this.#place.querySelectorAll("button").forEach((bar, place) => {
      bar.tabIndex = place === at ? 0 : -1;
      if (place === at) bar.focus({ preventScroll: true });
    });
  }

  /**
   * @param {KeyboardEvent} event
   * @param {number} at
   */
  #press(event, at) {
    /** @type {Record<string, number>} */
    const targets = { ArrowLeft: at - 1, ArrowRight: at + 1, Enter: at, " ": at };
    if (event.key === "Escape") choose({ window: null });
    if (!profile.timeline[targets[event.key]]) return;
    event.preventDefault();
    this.#pick(targets[event.key], event.shiftKey, event.repeat ? amend : choose);
  }

  /** @param {number} tallest */
  #describeAxes(tallest) {
    const columns = profile.timeline;
    const legend = activeStates(columns[0]).map(([name, colour]) => {
      const swatch = element("span", "swatch");
      swatch.style.background = `var(--${colour})`;
      return element("span", "", swatch, name);
    });
    const lengths = columns.slice(0, -1).map(({ from, to }) => to - from);
    const notes = [
      `full height: ${tallest.toPrecision(3)} threads on average`,
      "a dot: something stands out",
      ...(Math.max(...lengths) > 1.5 * Math.min(...lengths) ? ["columns differ in length"] : []),
    ];
    const middle = element("span", "legend", ...legend, notes.join(" · "));
    const ends = [columns[0].from, columns[columns.length - 1].to].map((it) =>
      element("span", "", timeOfDay(it)),
    );
    byId("timeline-axis", HTMLElement).append(ends[0], middle, ends[1]);
    this.#place.querySelectorAll("button").forEach((bar, place) => {
      bar.tabIndex = place === 0 ? 0 : -1;
    });
  }

  #mark() {
    const picked = chosenColumns();
    document.body.classList.toggle("windowed", picked.length > 0);
    byId("timeline-reset", HTMLElement).hidden = picked.length === 0;
    this.#place.querySelectorAll("button").forEach((bar, at) => {
      bar.setAttribute("aria-pressed", String(picked.includes(profile.timeline[at])));
    });
    const status = byId("timeline-status", HTMLElement);
    const command = byId("timeline-command", HTMLElement);
    command.hidden = picked.length === 0;
    if (picked.length === 0) {
      status.textContent = "Click or drag to pick a window, or use the arrow keys with Shift.";
      return;
    }
    const [from, to] = [picked[0].from, picked[picked.length - 1].to];
    status.textContent = `${span({ from, to })}, ${counted(picked.length, "column")}`;
    const [start, end] = [from, to].map((time) => new Date(time).toISOString());
    const options = element("code", "", `--from ${start} --to ${end}`);
    command.replaceChildren("For a report of this window alone, give ktau report ", options);
  }
}
