// The pieces that show a split of time into user and kernel groups.

import { element, tableRow } from "./dom.js";
import { duration, percent } from "./format.js";
import { profile, sum } from "./profile.js";

/** @import { Parts } from "./profile.js" */

/**
 * @param {number} part
 * @param {string} className
 */
function coloured(part, className) {
  const span = element("span", className);
  span.style.background = `var(--part-${part})`;
  return span;
}

/**
 * A name after its part's colour.
 * @param {number} part
 */
export function partLabel(part, name = profile.parts[part].name) {
  const label = element("span", "", coloured(part, "swatch"), name);
  label.title = `${profile.parts[part].name}: ${profile.parts[part].meaning}`;
  return label;
}

export function notMeasured() {
  return element("span", "unmeasured", "not measured");
}

/**
 * @param {Parts} parts
 * @param {number} full the time that would fill the bar
 */
export function stackedBar(parts, full = sum(parts)) {
  const bar = element("div", "bar");
  parts.forEach((time, part) => {
    if (time === 0) return;
    const piece = coloured(part, "");
    piece.style.width = `${(100 * time) / full}%`;
    piece.title = `${profile.parts[part].name} ${duration(time)}`;
    bar.append(piece);
  });
  return bar;
}

/**
 * A bar with its figures, for a tooltip.
 * @param {Parts} parts
 */
export function breakdown(parts) {
  const rows = parts.flatMap((time, part) =>
    time === 0 ? [] : tableRow("td", [partLabel(part), duration(time), percent(time, sum(parts))]),
  );
  return [stackedBar(parts), element("table", "", ...rows)];
}
