// The sortable table of functions.

import { measuredTime, stackedBar } from "./bars.js";
import { button, byId, element, tableRow } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { kernelMeasures, partsOf, profile, userMeasure, wallOf } from "./profile.js";

/** @import { Content } from "./dom.js" */
/** @import { Measure, Profiled } from "./profile.js" */

const FIRST_ROWS = 15;
const MORE_ROWS = 200;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Profiled) => number | string} [key] what it sorts by
 * @property {(row: Profiled, longest: number) => Content} cell
 */

/**
 * @param {"own" | "total"} scope
 * @param {Measure} group
 * @returns {Column[]}
 */
function columnsFor(scope, group) {
  /** @type {(measure: Measure) => Column} */
  const measured = (measure) => ({
    title: measure.name,
    key: (row) => measure.of(partsOf(row[scope])),
    cell: (row) => measuredTime(measure, partsOf(row[scope])),
  });
  return [
    { title: "Function", key: (row) => row.name, cell: nameButton },
    { title: "Calls", key: (row) => row.calls, cell: (row) => count(row.calls) },
    { title: "Total", key: (row) => wallOf(row.total), cell: (row) => duration(wallOf(row.total)) },
    { title: "Self", key: (row) => wallOf(row.own), cell: (row) => duration(wallOf(row.own)) },
    { title: "", cell: (row, longest) => stackedBar(partsOf(row[scope]), longest) },
    measured(userMeasure),
    measured(group),
    {
      title: "p99",
      key: (row) => row.latency?.marks[3] ?? -1,
      cell: (row) => (row.latency ? duration(row.latency.marks[3]) : "–"),
    },
  ];
}

/**
 * A button so that the keyboard reaches it; its row takes the click.
 * @param {Profiled} row
 */
function nameButton(row) {
  const name = element("button", "name", row.name);
  name.title = row.name;
  return name;
}

export class FunctionTable {
  #table = byId("functions", HTMLTableElement);
  #scope = byId("table-scope", HTMLSelectElement);
  #group = byId("table-group", HTMLSelectElement);
  #more = byId("table-more", HTMLButtonElement);
  #sortColumn = 3;
  #descending = true;
  #limit = FIRST_ROWS;
  #query = "";
  #selected = 0;
  /** @type {number[]} the functions that pass the search, in order */
  #order = [];
  #select;

  /** @param {(index: number) => void} select shows a function's details */
  constructor(select) {
    this.#select = select;
    this.#group.append(...kernelMeasures.map((measure) => new Option(measure.name)));
    this.#scope.addEventListener("change", () => this.#sort());
    this.#group.addEventListener("change", () => this.#sort());
    this.#more.addEventListener("click", () => {
      this.#limit += MORE_ROWS;
      this.#show();
    });
    this.#sort();
  }

  /** The function with the most time of its own, and not the time outside all functions. */
  get foremost() {
    return this.#order.find((index) => index !== 0) ?? 0;
  }

  /** @param {string} query in lower case; it matches a function's name or its kernel routines */
  search(query) {
    this.#query = query;
    this.#limit = FIRST_ROWS;
    this.#sort();
  }

  /** @param {number} index */
  highlight(index) {
    this.#selected = index;
    [...this.#table.tBodies[0].rows].forEach((row, place) => {
      row.classList.toggle("selected", this.#order[place] === index);
    });
  }

  get #costScope() {
    return this.#scope.value === "total" ? "total" : "own";
  }

  get #columns() {
    return columnsFor(this.#costScope, kernelMeasures[this.#group.selectedIndex]);
  }

  #sort() {
    /** @param {{name: string}} named */
    const matches = (named) => named.name.toLowerCase().includes(this.#query);
    const wanted = profile.routines.map((it) => matches(it) || matches(profile.parts[it.part]));
    const scope = this.#costScope;
    /** @param {Profiled} row */
    const passes = (row) => matches(row) || row[scope].some((it, at) => at % 4 === 1 && wanted[it]);
    const keys = profile.functions.map(this.#columns[this.#sortColumn].key ?? (() => 0));
    const direction = this.#descending ? -1 : 1;
    this.#order = [...keys.keys()]
      .filter((index) => passes(profile.functions[index]))
      .sort((a, b) => direction * (Number(keys[a] > keys[b]) - Number(keys[a] < keys[b])));
    this.#show();
  }

  /**
   * @param {Column} column
   * @param {number} place
   */
  #heading(column, place) {
    if (!column.key) return element("th");
    const isSorted = place === this.#sortColumn;
    const sort = () => {
      this.#descending = isSorted ? !this.#descending : place !== 0;
      this.#sortColumn = place;
      this.#sort();
      this.#table.rows[0].cells[place].querySelector("button")?.focus();
    };
    const heading = element("th", "", button("", column.title, sort));
    if (isSorted) heading.setAttribute("aria-sort", this.#descending ? "descending" : "ascending");
    return heading;
  }

  #show() {
    const columns = this.#columns;
    const shown = this.#order.slice(0, this.#limit);
    const longest = Math.max(...shown.map((it) => wallOf(profile.functions[it][this.#costScope])));
    const rows = shown.map((index) => {
      const cells = columns.map((column) => column.cell(profile.functions[index], longest));
      const row = tableRow("td", cells);
      row.addEventListener("click", () => this.#select(index));
      return row;
    });
    const headings = element("tr", "", ...columns.map((it, place) => this.#heading(it, place)));
    this.#table.replaceChildren(element("thead", "", headings), element("tbody", "", ...rows));
    this.#more.hidden = shown.length === this.#order.length;
    const all = counted(this.#order.length, this.#query ? "matching row" : "row");
    const status = this.#more.hidden ? all : `${count(shown.length)} of ${all}`;
    byId("table-status", HTMLElement).textContent = status;
    this.highlight(this.#selected);
  }
}
