// Who sent to whom: a row for each sender, a column for each receiver. And the tables for MPI and
// OpenMP beside it.
//
// Where there are more ranks than fit, a cell shows the sum of a block of them.

import { byId, element, freshContext, hideTooltip, pointOf, showTooltip, themed } from "./dom.js";
import { byteSize, count, counted } from "./format.js";
import { profile } from "./profile.js";
import { listingTable } from "./sorting.js";
import { bindSelect, choose, chosenNumbers, watch } from "./state.js";

const MATRIX_MARGIN = 48;
const MOST_MATRIX_CELLS = 128;
const WIDEST_MATRIX_CELL = 60;
const MATRIX_LABELS = 8;
const MATRIX_ZOOM = 8;
const { finding: lastRank, listings, ranks: worldSize, flows } = profile.parallel;

export function watchListings() {
  byId("listings", HTMLElement).hidden = listings.length === 0;
  watch(["listing"], () => {
    const tables = listings.flatMap((listing, at) => [
      element("h3", "whole", listing.heading),
      listingTable(`listing-${at}`, listing),
    ]);
    const finding = lastRank === null ? "" : element("p", "", lastRank);
    byId("listings", HTMLElement).replaceChildren(finding, ...tables);
  });
}

export class Matrix {
  #canvas = byId("matrix", HTMLCanvasElement);
  #measure = bindSelect(byId("matrix-measure", HTMLSelectElement), "matrix-measure", "bytes");
  #reset = byId("matrix-reset", HTMLButtonElement);
  /** The first sender and receiver that are shown, and how many of each. */
  #view = { from: 0, to: 0, length: worldSize };
  /** Ranks in a cell's side, and cells in the matrix's. */
  #block = 1;
  #cells = 0;
  #bytes = new Float64Array();
  #messages = new Float64Array();

  constructor() {
    byId("matrix-section", HTMLElement).hidden = flows.length === 0;
    this.#canvas.style.maxWidth = `${MATRIX_MARGIN + worldSize * WIDEST_MATRIX_CELL}px`;
    this.#reset.addEventListener("click", () => choose({ "matrix-zoom": null }));
    this.#canvas.addEventListener("mousemove", (event) => this.#hover(event));
    this.#canvas.addEventListener("mouseleave", hideTooltip);
    this.#canvas.addEventListener("click", (event) => this.#zoom(event));
    watch(["matrix"], () => {
      const zoom = chosenNumbers("matrix-zoom", [worldSize, worldSize, worldSize]);
      const [from, to, length] = zoom ?? [0, 0, worldSize];
      this.#show(from, to, length || worldSize);
    });
  }

  refresh() {
    if (flows.length === 0) return;
    const context = freshContext(this.#canvas, this.#canvas.clientWidth);
    const side = this.#side;
    const showsBytes = this.#measure() === "bytes";
    const values = showsBytes ? this.#bytes : this.#messages;
    const most = values.reduce((a, b) => Math.max(a, b), 0);
    const gap = side >= 8 ? 1 : 0;
    context.translate(MATRIX_MARGIN, MATRIX_MARGIN / 2);
    context.fillStyle = themed("track");
    context.fillRect(0, 0, side * this.#cells, side * this.#cells);
    context.fillStyle = themed("accent");
    values.forEach((value, cell) => {
      if (this.#messages[cell] === 0) return;
      // Even the least flow must differ from none.
      context.globalAlpha = 0.2 + 0.8 * Math.sqrt(value / (most || 1));
      const [row, column] = [Math.floor(cell / this.#cells), cell % this.#cells];
      context.fillRect(column * side, row * side, side - gap, side - gap);
    });
    context.globalAlpha = 1;
    context.fillStyle = themed("faint");
    for (let cell = 0; cell < this.#cells; cell += Math.ceil(this.#cells / MATRIX_LABELS)) {
      context.textAlign = "center";
      context.fillText(String(this.#view.to + cell * this.#block), (cell + 0.5) * side, -10);
      context.textAlign = "right";
      context.fillText(String(this.#view.from + cell * this.#block), -6, (cell + 0.5) * side);
    }
    const blocks = this.#block > 1 ? ` A cell is ${this.#block} by ${this.#block} ranks.` : "";
    const zoom = this.#canZoom ? " Click to zoom." : "";
    byId("matrix-status", HTMLElement).textContent =
      `Rows send and columns receive, without collectives.${blocks} ` +
      `The strongest colour is ${showsBytes ? byteSize(most) : counted(most, "message")}.${zoom}`;
  }

  get #side() {
    return (this.#canvas.clientWidth - MATRIX_MARGIN) / this.#cells;
  }

  get #canZoom() {
    return this.#view.length > 4 * MATRIX_LABELS;
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {number} length
   */
  #show(from, to, length) {
    this.#view = { from, to, length };
    this.#block = Math.max(1, Math.ceil(length / MOST_MATRIX_CELLS));
    this.#cells = Math.ceil(length / this.#block);
    this.#bytes = new Float64Array(this.#cells ** 2);
    this.#messages = new Float64Array(this.#cells ** 2);
    for (let at = 0; at < flows.length; at += 4) {
      const row = Math.floor((flows[at] - from) / this.#block);
      const column = Math.floor((flows[at + 1] - to) / this.#block);
      if (Math.min(row, column) < 0 || Math.max(row, column) >= this.#cells) continue;
      this.#bytes[row * this.#cells + column] += flows[at + 2];
      this.#messages[row * this.#cells + column] += flows[at + 3];
    }
    this.#reset.hidden = length === worldSize;
    this.refresh();
  }

  /** @param {MouseEvent} event */
  #cellAt(event) {
    const { x, y } = pointOf(event, this.#canvas);
    const row = Math.floor((y - MATRIX_MARGIN / 2) / this.#side);
    const column = Math.floor((x - MATRIX_MARGIN) / this.#side);
    if (Math.min(row, column) < 0 || Math.max(row, column) >= this.#cells) return null;
    const [from, to] = [this.#view.from + row * this.#block, this.#view.to + column * this.#block];
    return { index: row * this.#cells + column, from, to };
  }

  /** @param {MouseEvent} event */
  #hover(event) {
    const cell = this.#cellAt(event);
    if (!cell) return hideTooltip();
    /** @param {number} first */
    const ranks = (first) => {
      const last = Math.min(first + this.#block, worldSize) - 1;
      return last > first ? `ranks ${count(first)} to ${count(last)}` : `rank ${count(first)}`;
    };
    const [bytes, messages] = [this.#bytes[cell.index], this.#messages[cell.index]];
    showTooltip(event, [
      element("strong", "", `From ${ranks(cell.from)}, for ${ranks(cell.to)}`),
      element("p", "", `${byteSize(bytes)} in ${counted(messages, "message")}`),
    ]);
  }

  /** @param {MouseEvent} event */
  #zoom(event) {
    const cell = this.#cellAt(event);
    if (!cell || !this.#canZoom) return;
    const length = Math.max(2 * MATRIX_LABELS, Math.ceil(this.#view.length / MATRIX_ZOOM));
    /** @param {number} middle */
    const start = (middle) =>
      Math.max(0, Math.min(middle - Math.floor(length / 2), worldSize - length));
    choose({ "matrix-zoom": [start(cell.from), start(cell.to), length].join() });
  }
}
