// The heat map: a row for each function, a column for each thread or rank.
//
// Where there are more columns than fit, a cell shows the most extreme of its columns, so that no
// outlier is averaged away.

import { breakdown } from "./bars.js";
import {
  button,
  byId,
  element,
  fitted,
  freshContext,
  hideTooltip,
  keyed,
  pointOf,
  showTooltip,
  themed,
} from "./dom.js";
import { count, counted, duration } from "./format.js";
import { distinctNames } from "./names.js";
import { IDLE, isOnCpu, kernelMeasures, profile, SCHED, timeIn, USER } from "./profile.js";
import { sortedTable } from "./sorting.js";
import { amend, bindSelect, choose, chosenNumbers, watch } from "./state.js";
import { functionButton, openFunction } from "./view.js";

/** @import { HeatRow } from "./profile.js" */

const CELL_HEIGHT = 20;
const AXIS_HEIGHT = 22;
const NARROWEST_CELL = 3;
const SHORTEST_DRAG = 5;
const { unit, columns: heatColumns, rows: heatRows, outliers } = profile.heat;
/** An outlier is shown with this many columns on either side. */
const OUTLIER_MARGIN = 8;
const hasSched = profile.parts[SCHED].measured;

/** @type {{name: string, meaning: string, measured: boolean, has: (part: number) => boolean}[]} */
const heatMeasures = [
  { name: "wall", meaning: "on and off the CPU", measured: true, has: () => true },
  { name: "running", meaning: "on the CPU", measured: hasSched, has: isOnCpu },
  ...(profile.kernelMeasured ? [{ ...profile.parts[USER], has: (part = 0) => part === USER }] : []),
  // Here SCHED holds the idle waits too.
  ...kernelMeasures
    .slice(0, IDLE)
    .map((it, part) => (part === SCHED ? { ...it, meaning: "off the CPU" } : it)),
];

/**
 * @param {HeatRow} row
 * @param {number} column
 */
function partsAt(row, column) {
  return row.parts.map((times) => times[column] ?? 0);
}

/**
 * The median of the columns that ran the function, as in the text report.
 * @param {Float64Array} times
 */
function medianOf(times) {
  const sorted = times.filter((time) => !Number.isNaN(time)).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/**
 * @param {number} index
 * @param {number} length
 */
function clamped(index, length) {
  return Math.max(0, Math.min(index, length - 1));
}

/**
 * @param {number} first
 * @param {number} length
 */
function columnsChoice(first, length) {
  const start = clamped(first, heatColumns.length - length + 1);
  return { "heat-zoom": length < heatColumns.length ? [start, length].join() : null };
}

/**
 * Marks a cell, and shows some columns.
 * @param {number} row
 * @param {number} column
 * @param {number} first
 * @param {number} length
 */
function cellChoice(row, column, first, length) {
  return { "heat-cell": [row, column].join(), ...columnsChoice(first, length) };
}

export class HeatMap {
  #canvas = byId("heat", HTMLCanvasElement);
  #measure;
  // Ranks do the same work, so their differences are the news. Threads often do not.
  #mode = bindSelect(
    byId("heat-mode", HTMLSelectElement),
    "heat-mode",
    unit === "rank" && heatColumns.length > 2 ? "median" : "time",
  );
  #reset = byId("heat-reset", HTMLButtonElement);
  #first = 0;
  #length = heatColumns.length;
  /** @type {{times: Float64Array, median: number, base: number}[]} NaN where it never ran */
  #rows = [];
  /** The distance from a row's base that gets the full colour. */
  #extreme = 0;
  /** @type {number | null} */
  #dragStart = null;
  /** @type {number[] | null} the row and the column of the marked cell */
  #cursor = null;

  constructor() {
    byId("heat-title", HTMLElement).textContent = `Self time by ${unit}`;
    byId("ranks", HTMLElement).hidden = heatColumns.length < 2 || heatRows.length === 0;
    const measures = byId("heat-measure", HTMLSelectElement);
    for (const { name, meaning, measured } of heatMeasures) {
      const option = new Option(`${name}: ${measured ? meaning : "not measured"}`, name);
      option.disabled = !measured;
      measures.append(option);
    }
    // By wall time, the threads that only sleep would be the hottest.
    this.#measure = bindSelect(
      measures,
      "heat-measure",
      unit === "thread" && hasSched ? "running" : "wall",
    );
    this.#reset.addEventListener("click", () => {
      choose({ "heat-zoom": null });
      this.#canvas.focus();
    });
    this.#canvas.addEventListener("keydown", (event) => this.#press(event));
    this.#canvas.addEventListener("mousedown", (event) => {
      event.preventDefault();
      this.#canvas.focus({ preventScroll: true });
      this.#dragStart = pointOf(event, this.#canvas).x;
    });
    this.#canvas.addEventListener("mousemove", (event) => this.#hover(event));
    this.#canvas.addEventListener("mouseleave", hideTooltip);
    addEventListener("mouseup", (event) => this.#release(event));
    watch(["heat"], () => this.#weigh());
    watch(["outliers"], () => this.#listOutliers());
  }

  refresh() {
    this.#listNames();
    return this.#draw();
  }

  #listNames() {
    const place = byId("heat-names", HTMLElement);
    const letter = freshContext(this.#canvas, 0).measureText("m").width;
    const room = Math.max(
      12,
      Math.floor((0.4 * byId("ranks", HTMLElement).clientWidth) / letter) - 2,
    );
    const names = distinctNames(
      heatRows.map((row) => profile.functions[row.function].name),
      room,
    );
    place.replaceChildren(
      ...heatRows.map((row, at) => functionButton("heat", row.function, names[at])),
    );
  }

  #draw() {
    const context = freshContext(this.#canvas, heatRows.length * CELL_HEIGHT + AXIS_HEIGHT);
    const width = this.#canvas.clientWidth / this.#cellCount;
    const gap = width >= 8 ? 1 : 0;
    const [track, above, below] = [themed("track"), themed("above"), themed("below")];
    const plain = this.#mode() === "time" ? themed("accent") : above;
    const [text, card] = [themed("text"), themed("card")];
    context.textAlign = "center";
    this.#rows.forEach(({ times, base }, row) => {
      for (let cell = 0; cell < this.#cellCount; cell++) {
        const time = times[this.#shownIn(row, cell)];
        if (Number.isNaN(time)) continue;
        const [x, y] = [Math.round(cell * width), row * CELL_HEIGHT];
        const right = Math.round((cell + 1) * width) - gap;
        const strength = Math.abs(time - base) / (this.#extreme || 1);
        context.fillStyle = track;
        context.fillRect(x, y, right - x, CELL_HEIGHT - 1);
        context.globalAlpha = strength ** 0.7;
        context.fillStyle = time < base ? below : plain;
        context.fillRect(x, y, right - x, CELL_HEIGHT - 1);
        context.globalAlpha = 1;
        context.fillStyle = strength > 0.6 ? card : text;
        if (width >= 58) context.fillText(duration(time), x + width / 2, y + CELL_HEIGHT / 2);
      }
    });
    this.#drawFrames(context, width);
    this.#drawAxis(context);
    this.#describeCursor();
    this.#describeScale(plain, track, below);
    return context;
  }

  get #cellCount() {
    return Math.min(this.#length, Math.ceil(this.#canvas.clientWidth / NARROWEST_CELL));
  }

  /** @param {number} cell */
  #firstColumnOf(cell) {
    return this.#first + Math.ceil((cell * this.#length) / this.#cellCount);
  }

  /** @param {number} x */
  #cellAt(x) {
    const cell = Math.floor((x / this.#canvas.clientWidth) * this.#cellCount);
    return Math.max(0, Math.min(cell, this.#cellCount - 1));
  }

  /**
   * The column that a cell shows.
   * @param {number} row
   * @param {number} cell
   */
  #shownIn(row, cell) {
    const { times, base } = this.#rows[row];
    let best = this.#firstColumnOf(cell);
    for (let column = best + 1, end = this.#firstColumnOf(cell + 1); column < end; column++) {
      const isFurther = Math.abs(times[column] - base) > Math.abs(times[best] - base);
      if (isFurther || Number.isNaN(times[best])) best = column;
    }
    return best;
  }

  #weigh() {
    const measure = heatMeasures.find((it) => it.name === this.#measure()) ?? heatMeasures[0];
    const [first, length] = chosenNumbers("heat-zoom", [heatColumns.length, Infinity]) ?? [
      0,
      Infinity,
    ];
    this.#first = first;
    this.#length = Math.min(Math.max(1, length), heatColumns.length - first);
    this.#cursor = chosenNumbers("heat-cell", [heatRows.length, heatColumns.length]);
    this.#extreme = 0;
    this.#rows = heatRows.map((row) => {
      const times = Float64Array.from(heatColumns, (_, column) =>
        timeIn(partsAt(row, column), measure.has),
      );
      for (const column of row.absent) times[column] = Number.NaN;
      const median = medianOf(times);
      const base = this.#mode() === "time" ? 0 : median;
      for (const time of times) this.#extreme = Math.max(this.#extreme, Math.abs(time - base) || 0);
      return { times, median, base };
    });
    this.refresh();
  }

  #listOutliers() {
    if (outliers.length === 0) return;
    /** @param {(typeof outliers)[number]} outlier */
    const cell = ({ column, function: index, sentence }) => {
      const show = () => {
        const row = heatRows.findIndex((it) => it.function === index);
        // With many ranks, not every outlier's function has a row.
        if (row < 0) return openFunction(index);
        choose(cellChoice(row, column, column - OUTLIER_MARGIN, 2 * OUTLIER_MARGIN + 1));
        this.#canvas.focus();
      };
      return keyed(button("", sentence, show), `outlier ${column} ${index}`);
    };
    const title = `${counted(profile.heat.outlierCount, "outlier")}, framed above`;
    byId("outliers", HTMLElement).replaceChildren(
      element("h3", "", title),
      element("p", "hint", `Click one to mark its cell; ${profile.outlierCaveat}.`),
      sortedTable("outliers", [{ title: "", className: "words", cell }], outliers),
    );
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const [row, column] = this.#cursor ?? [0, this.#first];
    const length = this.#length;
    /** @type {(down: number, across: number) => void} */
    const move = (down, across) => {
      const step = this.#cursor ? 1 : 0;
      const next = clamped(column + step * across, heatColumns.length);
      const first = Math.max(Math.min(this.#first, next), next - length + 1);
      amend(cellChoice(clamped(row + step * down, heatRows.length), next, first, length));
    };
    /** @param {number} next */
    const zoom = (next) => amend(cellChoice(row, column, column - (next >> 1), next));
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowUp: () => move(-1, 0),
      ArrowDown: () => move(1, 0),
      ArrowLeft: () => move(0, -1),
      ArrowRight: () => move(0, 1),
      PageUp: () => move(0, -Math.ceil(length / 10)),
      PageDown: () => move(0, Math.ceil(length / 10)),
      "+": () => zoom(Math.ceil(length / 2)),
      "-": () => zoom(2 * length),
      Enter: () => openFunction(heatRows[row].function),
      Escape: () => amend({ "heat-zoom": null, "heat-cell": null }),
    };
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  /**
   * @param {number} row
   * @param {number} column
   */
  #description(row, column) {
    const { times, median } = this.#rows[row];
    const figures = Number.isNaN(times[column])
      ? ["not called"]
      : [
          `${duration(times[column])} · median ${duration(median)}`,
          ...breakdown(partsAt(heatRows[row], column)),
        ];
    return [
      element("h2", "", fitted(profile.functions[heatRows[row].function].name, 200)),
      element("p", "hint", fitted(heatColumns[column][1], 200)),
      ...figures,
    ];
  }

  #describeCursor() {
    const content = this.#cursor ? this.#description(this.#cursor[0], this.#cursor[1]) : [];
    byId("heat-cell", HTMLElement).replaceChildren(...content);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   */
  #drawFrames(context, width) {
    /** @type {(row: number, column: number) => void} */
    const frameCell = (row, column) => {
      const cell = Math.floor(((column - this.#first) * this.#cellCount) / this.#length);
      if (row < 0 || cell < 0 || cell >= this.#cellCount) return;
      const frame = Math.max(width - 2, 11);
      const x = (cell + 0.5) * width - frame / 2;
      context.strokeRect(x - 0.5, row * CELL_HEIGHT + 0.75, frame, CELL_HEIGHT - 2.5);
    };
    Object.assign(context, { strokeStyle: themed("text"), lineWidth: 1.5 });
    for (const { function: index, column } of outliers) {
      frameCell(
        heatRows.findIndex((row) => row.function === index),
        column,
      );
    }
    Object.assign(context, { strokeStyle: themed("warning-edge"), lineWidth: 4 });
    if (this.#cursor) frameCell(this.#cursor[0], this.#cursor[1]);
  }

  /** @param {CanvasRenderingContext2D} context */
  #drawAxis(context) {
    const width = this.#canvas.clientWidth / this.#length;
    const letter = context.measureText("m").width;
    const least = (10 * letter) / width;
    const decade = 10 ** Math.floor(Math.log10(Math.max(1, least)));
    const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
    context.fillStyle = themed("faint");
    const end = this.#first + this.#length;
    for (let column = Math.ceil(this.#first / step) * step; column < end; column += step) {
      const label = fitted(heatColumns[column][0], (step * width) / letter - 1);
      const half = (label.length * letter) / 2;
      const centre = (column - this.#first + 0.5) * width;
      const x = Math.max(half, Math.min(centre, this.#canvas.clientWidth - half));
      context.fillText(label, x, heatRows.length * CELL_HEIGHT + AXIS_HEIGHT / 2);
    }
  }

  /**
   * @param {string} above
   * @param {string} middle
   * @param {string} below
   */
  #describeScale(above, middle, below) {
    const isTime = this.#mode() === "time";
    const bar = element("div", "bar");
    bar.style.background = `linear-gradient(90deg, ${isTime ? "" : `${below},`} ${middle}, ${above})`;
    const extreme = duration(this.#extreme);
    const [low, high] = isTime ? ["0", extreme] : [`${extreme} under`, `${extreme} over`];
    byId("heat-scale", HTMLElement).replaceChildren(low, bar, high);

    this.#reset.hidden = this.#length === heatColumns.length;
    const all = counted(heatColumns.length, unit);
    const status = [this.#reset.hidden ? all : `${count(this.#length)} of ${all}`];
    if (heatRows.length < profile.functions.length) {
      status.push(`${count(heatRows.length)} of ${count(profile.functions.length)} functions`);
    }
    if (this.#cellCount < this.#length) status.push("cells show their extremes");
    if (this.#length > 20) status.push("drag, + or - to zoom");
    status.push("arrow keys mark a cell, and Enter opens its function");
    byId("heat-status", HTMLElement).textContent = status.join(" · ");
  }

  /** @param {MouseEvent} event */
  #hover(event) {
    const { x, y } = pointOf(event, this.#canvas);
    const row = Math.floor(y / CELL_HEIGHT);
    if (this.#dragStart !== null) {
      const context = this.#draw();
      context.globalAlpha = 0.25;
      context.fillStyle = themed("accent");
      context.fillRect(this.#dragStart, 0, x - this.#dragStart, heatRows.length * CELL_HEIGHT);
    }
    if (this.#dragStart !== null || !heatRows[row]) return hideTooltip();
    showTooltip(event, this.#description(row, this.#shownIn(row, this.#cellAt(x))));
  }

  /** @param {MouseEvent} event */
  #release(event) {
    const start = this.#dragStart;
    if (start === null) return;
    this.#dragStart = null;
    const { x, y } = pointOf(event, this.#canvas);
    const row = Math.floor(y / CELL_HEIGHT);
    if (Math.abs(x - start) >= SHORTEST_DRAG) {
      const [first, last] = [this.#cellAt(Math.min(start, x)), this.#cellAt(Math.max(start, x))];
      const [from, end] = [this.#firstColumnOf(first), this.#firstColumnOf(last + 1)];
      choose(columnsChoice(from, end - from));
    } else if (heatRows[row]) {
      choose({ "heat-cell": [row, this.#shownIn(row, this.#cellAt(x))].join() });
    }
    this.#draw();
  }
}
