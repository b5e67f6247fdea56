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
  pointOf,
  shortTable,
  showTooltip,
  themed,
} from "./dom.js";
import { count, counted, duration } from "./format.js";
import { kernelMeasures, profile, userMeasure, wallMeasure } from "./profile.js";

/** @import { HeatRow } from "./profile.js" */

const CELL_HEIGHT = 20;
const AXIS_HEIGHT = 22;
const NARROWEST_CELL = 3;
const SHORTEST_DRAG = 5;
const { unit, columns: heatColumns, rows: heatRows, outliers } = profile.heat;
const heatMeasures = [wallMeasure, userMeasure, ...kernelMeasures];

/**
 * @param {HeatRow} row
 * @param {number} column
 */
function partsAt(row, column) {
  return row.parts.map((times) => times[column] ?? 0);
}

/**
 * The lower median of the columns that ran the function, as in the text report.
 * @param {Float64Array} times
 */
function medianOf(times) {
  const sorted = times.filter((time) => !Number.isNaN(time)).sort();
  return sorted[Math.floor((sorted.length - 1) / 2)];
}

export class HeatMap {
  #canvas = byId("heat", HTMLCanvasElement);
  #measure = byId("heat-measure", HTMLSelectElement);
  #mode = byId("heat-mode", HTMLSelectElement);
  #reset = byId("heat-reset", HTMLButtonElement);
  #first = 0;
  #length = heatColumns.length;
  /** @type {{times: Float64Array, median: number, base: number}[]} NaN where it never ran */
  #rows = [];
  /** The distance from a row's base that gets the full colour. */
  #extreme = 0;
  /** @type {number | null} */
  #dragStart = null;
  #select;

  /** @param {(index: number) => void} select shows a function's details */
  constructor(select) {
    this.#select = select;
    byId("heat-title", HTMLElement).textContent = `Self time by ${unit}`;
    byId("heat-section", HTMLElement).hidden = heatColumns.length < 2;
    for (const { name, measured } of heatMeasures) {
      const option = new Option(measured ? name : `${name} (not measured)`);
      option.disabled = !measured;
      this.#measure.append(option);
    }
    // Ranks do the same work, so their differences are the news. Threads often do not.
    this.#mode.value = unit === "rank" && heatColumns.length > 2 ? "median" : "time";
    for (const { function: index } of heatRows) {
      const name = button("name", profile.functions[index].name, () => select(index));
      byId("heat-names", HTMLElement).append(name);
    }
    this.#listOutliers();
    this.#measure.addEventListener("change", () => this.#weigh());
    this.#mode.addEventListener("change", () => this.#weigh());
    this.#reset.addEventListener("click", () => this.#zoom(0, heatColumns.length));
    this.#canvas.addEventListener("mousedown", (event) => {
      event.preventDefault();
      this.#dragStart = pointOf(event, this.#canvas).x;
    });
    this.#canvas.addEventListener("mousemove", (event) => this.#hover(event));
    this.#canvas.addEventListener("mouseleave", hideTooltip);
    addEventListener("mouseup", (event) => this.#release(event));
    this.#weigh();
  }

  refresh() {
    const context = freshContext(this.#canvas, heatRows.length * CELL_HEIGHT + AXIS_HEIGHT);
    const width = this.#canvas.clientWidth / this.#cellCount;
    const gap = width >= 8 ? 1 : 0;
    const [track, above, below] = [themed("track"), themed("above"), themed("below")];
    const plain = this.#mode.value === "time" ? themed("accent") : above;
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
    this.#drawOutliers(context, width);
    this.#drawAxis(context);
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
    const measure = heatMeasures[this.#measure.selectedIndex];
    this.#extreme = 0;
    this.#rows = heatRows.map((row) => {
      const times = Float64Array.from(heatColumns, (_, column) => measure.of(partsAt(row, column)));
      for (const column of row.absent) times[column] = Number.NaN;
      const median = medianOf(times);
      const base = this.#mode.value === "time" ? 0 : median;
      for (const time of times) this.#extreme = Math.max(this.#extreme, Math.abs(time - base) || 0);
      return { times, median, base };
    });
    this.refresh();
  }

  /**
   * @param {number} first
   * @param {number} end
   */
  #zoom(first, end) {
    this.#first = Math.max(0, first);
    this.#length = Math.min(end, heatColumns.length) - this.#first;
    this.refresh();
  }

  #listOutliers() {
    if (outliers.length === 0) return;
    const title = `${counted(profile.heat.outlierCount, "outlier")}, framed above`;
    const table = shortTable([], outliers, ({ column, sentence }) => [
      button("", sentence, () => this.#zoom(column - 8, column + 9)),
    ]);
    byId("outliers", HTMLElement).append(element("h3", "", title), table);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   */
  #drawOutliers(context, width) {
    context.strokeStyle = themed("text");
    context.lineWidth = 1.5;
    for (const outlier of outliers) {
      const row = heatRows.findIndex((it) => it.function === outlier.function);
      const cell = Math.floor(((outlier.column - this.#first) * this.#cellCount) / this.#length);
      if (row < 0 || cell < 0 || cell >= this.#cellCount) continue;
      const frame = Math.max(width - 2, 11);
      const x = (cell + 0.5) * width - frame / 2;
      context.strokeRect(x - 0.5, row * CELL_HEIGHT + 0.75, frame, CELL_HEIGHT - 2.5);
    }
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
    const isTime = this.#mode.value === "time";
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
    if (this.#length > 20) status.push("drag to zoom");
    byId("heat-status", HTMLElement).textContent = status.join(" · ");
  }

  /** @param {MouseEvent} event */
  #hover(event) {
    const { x, y } = pointOf(event, this.#canvas);
    const row = Math.floor(y / CELL_HEIGHT);
    if (this.#dragStart !== null) {
      const context = this.refresh();
      context.globalAlpha = 0.25;
      context.fillStyle = themed("accent");
      context.fillRect(this.#dragStart, 0, x - this.#dragStart, heatRows.length * CELL_HEIGHT);
    }
    if (this.#dragStart !== null || !heatRows[row]) return hideTooltip();
    const column = this.#shownIn(row, this.#cellAt(x));
    const { times, median } = this.#rows[row];
    const figures = Number.isNaN(times[column])
      ? ["not called"]
      : [
          `${duration(times[column])} · median ${duration(median)}`,
          ...breakdown(partsAt(heatRows[row], column)),
        ];
    showTooltip(event, [
      element("h2", "", fitted(profile.functions[heatRows[row].function].name, 200)),
      element("p", "hint", fitted(heatColumns[column][1], 200)),
      ...figures,
    ]);
  }

  /** @param {MouseEvent} event */
  #release(event) {
    const start = this.#dragStart;
    if (start === null) return;
    this.#dragStart = null;
    const { x, y } = pointOf(event, this.#canvas);
    if (Math.abs(x - start) >= SHORTEST_DRAG) {
      const [first, last] = [this.#cellAt(Math.min(start, x)), this.#cellAt(Math.max(start, x))];
      return this.#zoom(this.#firstColumnOf(first), this.#firstColumnOf(last + 1));
    }
    this.refresh();
    const row = heatRows[Math.floor(y / CELL_HEIGHT)];
    if (row) this.#select(row.function);
  }
}
