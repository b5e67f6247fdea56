// Tables that sort by a click on a heading, and show more rows on request.

import { button, element, keyed, tableRow } from "./dom.js";
import { count } from "./format.js";
import { choose, chosen, chosenNumbers } from "./state.js";

/** @import { Content } from "./dom.js" */
/** @import { Listing } from "./profile.js" */

const MORE_ROWS = 100;

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [id] what the URL calls it, if not by its title
 * @property {string} [hint]
 * @property {string} [className]
 * @property {(item: Item) => number | string} [key] what it sorts by
 * @property {(item: Item, shown: Item[]) => Content} cell
 */

/**
 * Its choices are `ID-sort` and `ID-rows`, and whoever shows it must watch those.
 * @template Item
 * @param {string} id
 * @param {Column<Item>[]} columns
 * @param {Item[]} items
 * @param {{first?: number, sort?: string}} usual the rows at first, and a column after `-` to descend
 */
export function sortedTable(id, columns, items, { first = 6, sort = "" } = {}) {
  /** @param {Column<Item>} column */
  const nameOf = (column) => column.id ?? column.title;
  /** @param {string | null} order */
  const columnOf = (order) =>
    columns.find((it) => it.key && nameOf(it) === order?.replace(/^-/, ""));
  const order = columnOf(chosen(`${id}-sort`)) ? (chosen(`${id}-sort`) ?? sort) : sort;
  const [sorted, direction] = [columnOf(order), order.startsWith("-") ? -1 : 1];
  const keys = items.map(sorted?.key ?? (() => 0));
  const places = [...keys.keys()];
  places.sort((a, b) => direction * (Number(keys[a] > keys[b]) - Number(keys[a] < keys[b])));
  const limit = chosenNumbers(`${id}-rows`, [Infinity])?.[0] ?? first;
  const shown = places
    .slice(0, items.length === limit + 1 ? limit + 1 : limit)
    .map((at) => items[at]);

  const headings = columns.map((column) => {
    const heading = element("th", column.className, column.key ? "" : column.title);
    if (column.hint) heading.title = column.hint;
    if (!column.key) return heading;
    const descends = column === sorted ? direction > 0 : typeof keyOfFirst(column) !== "string";
    const resort = () => choose({ [`${id}-sort`]: (descends ? "-" : "") + nameOf(column) });
    heading.append(keyed(button("", column.title, resort), `${id} by ${nameOf(column)}`));
    if (column === sorted)
      heading.setAttribute("aria-sort", direction < 0 ? "descending" : "ascending");
    return heading;
  });
  /** @param {Column<Item>} column */
  function keyOfFirst(column) {
    return items.length > 0 ? column.key?.(items[0]) : 0;
  }
  const rows = shown.map((item) =>
    element("tr", "", ...columns.map((it) => element("td", it.className, it.cell(item, shown)))),
  );
  const table = element("table", "", element("tbody", "", ...rows));
  if (columns.some((it) => it.title))
    table.prepend(element("thead", "", element("tr", "", ...headings)));
  if (items.length > first + 1) {
    const rest = items.length - shown.length;
    const next = { [`${id}-rows`]: rest > 0 ? String(limit + MORE_ROWS) : null };
    const more = button("quiet", rest > 0 ? `${count(rest)} more` : "Fewer", () => choose(next));
    table.append(element("tfoot", "", tableRow("td", [keyed(more, `${id} more`)])));
  }
  return table;
}

/**
 * A table of the text report. Its cells are text, so it keeps its order.
 * @param {string} id
 * @param {Listing} listing
 */
export function listingTable(id, { headers, rows }) {
  /** @type {Column<Listing["rows"][number]>[]} */
  const figures = headers.slice(0, -1).map((header, at) => ({
    title: header.replace("<", ""),
    className: header.startsWith("<") ? "words" : "",
    cell: ([cells]) => cells[at],
  }));
  // The name comes first here, as in the page's other tables.
  const names = {
    title: headers[headers.length - 1],
    cell: (/** @type {typeof rows[0]} */ row) => row[1],
  };
  return element("div", "wide", sortedTable(id, [names, ...figures], rows));
}
