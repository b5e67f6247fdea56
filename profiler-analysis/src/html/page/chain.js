// The chain of a wait as a picture: a box for each thread, and an arrow for each wait.

import { element } from "./dom.js";
import { duration } from "./format.js";

/** @import { Chain, Link } from "./profile.js" */

/**
 * @param {string} name
 * @param {(string | null | undefined)[]} notes
 */
function chainBox(name, notes) {
  const lines = notes.flatMap((note) => (note ? element("span", "hint", note) : []));
  return element("div", "waiter", element("b", "", name), ...lines);
}

/**
 * @param {Link} link
 * @param {number} full the time that would fill the bar
 */
function chainArrow({ time, queued, object }, full) {
  const bar = element("div", "bar");
  for (const [share, colour] of /** @type {const} */ ([
    [time, "held"],
    [queued, "queued"],
  ])) {
    const piece = element("span");
    piece.style.cssText = `width: ${(100 * share) / full}%; background: var(--${colour})`;
    bar.append(piece);
  }
  const besides = queued > 0 ? `, and ${duration(queued)} for a CPU` : "";
  const words = element("span", "", element("b", "", duration(time)), ` ${object}${besides}`);
  return element("div", "wait", words, bar);
}

/**
 * @param {Chain} chain
 * @param {number} full the time that would fill a bar
 */
export function chainPicture({ links, ending }, full = links[0].time) {
  const steps = links.map((link, at) => {
    const next = links.at(at + 1);
    const notes = [
      link.share && `ended ${link.share} of it`,
      next ? next.function && `meanwhile in ${next.function}` : ending,
    ];
    const waker = link.waker === null ? [] : [chainBox(link.waker, notes)];
    return element("div", "step", chainArrow(link, full), ...waker);
  });
  return element("div", "chain", chainBox(links[0].function ?? "a thread", []), ...steps);
}
