// All that the reader has chosen. It lies in the URL's fragment, so that reload, Back and a shared
// link show the same page. Views draw from it, and never from their controls.

import { element, rememberFocus } from "./dom.js";

/** @typedef {Record<string, string | null>} Changes null takes a choice back */

/** Browsers refuse to rewrite the URL as often as a held key repeats. */
const URL_DELAY_MS = 150;

let choices = new URLSearchParams(location.hash.slice(1));
let pendingUrl = 0;
/** @type {{names: string[], draw: () => void}[]} */
const watchers = [];

/** @param {string} name */
export function chosen(name) {
  return choices.get(name);
}

/**
 * A choice of whole numbers, such as `3,17`, if there are as many as `limits` and each is below its.
 * @param {string} name
 * @param {number[]} limits
 */
export function chosenNumbers(name, limits) {
  const numbers = (chosen(name) ?? "").split(",").map((text) => Number.parseInt(text, 10));
  const fits = numbers.every((number, at) => number >= 0 && number < limits[at]);
  return fits && numbers.length === limits.length ? numbers : null;
}

/**
 * Draws now, and whenever one of these choices changes. A name also stands for `name-anything`.
 * @param {string[]} names
 * @param {() => void} draw
 */
export function watch(names, draw) {
  watchers.push({ names, draw });
  draw();
}

/** @param {URLSearchParams} next */
function adopt(next) {
  const keys = [...choices.keys(), ...next.keys()];
  const changed = keys.filter((key) => choices.get(key) !== next.get(key));
  choices = next;
  const restoreFocus = rememberFocus();
  for (const { names, draw } of watchers) {
    if (changed.some((key) => names.includes(key.split("-")[0]))) draw();
  }
  restoreFocus(true);
}

/** @param {Changes} changes */
function withChanges(changes) {
  const next = new URLSearchParams(choices);
  for (const [name, value] of Object.entries({ at: null, ...changes })) {
    if (value === null) next.delete(name);
    else next.set(name, value);
  }
  return next;
}

function rewriteUrl() {
  if (pendingUrl) history.replaceState(null, "", `#${choices}`);
  clearTimeout(pendingUrl);
  pendingUrl = 0;
}

/**
 * Makes choices as one step, which Back undoes.
 * @param {Changes} changes
 */
export function choose(changes) {
  rewriteUrl();
  const next = withChanges(changes);
  if (`${next}` !== `${choices}`) history.pushState(null, "", `#${next}`);
  adopt(next);
}

/**
 * Changes the present step, as each letter of a search does.
 * @param {Changes} changes
 */
export function amend(changes) {
  pendingUrl ||= setTimeout(rewriteUrl, URL_DELAY_MS);
  adopt(withChanges(changes));
}

/**
 * A real link, so that it can also be copied or opened in a new tab.
 * @param {string} text
 * @param {Changes} changes
 * @param {() => void} follow
 */
export function link(text, changes, follow = () => choose(changes)) {
  const anchor = element("a", "", text);
  const aim = () => anchor.setAttribute("href", `#${withChanges(changes)}`);
  for (const type of ["focus", "pointerdown"]) anchor.addEventListener(type, aim);
  anchor.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow();
  });
  aim();
  return anchor;
}

/**
 * Ties a list to a choice, and returns what reads that. An option that is not on offer is ignored.
 * @param {HTMLSelectElement} select
 * @param {string} name
 * @param {string} usual
 */
export function bindSelect(select, name, usual) {
  const offered = [...select.options].filter((it) => !it.disabled).map((it) => it.value);
  const read = () => offered.find((value) => value === chosen(name)) ?? usual;
  select.addEventListener("change", () => {
    choose({ [name]: select.value === usual ? null : select.value });
  });
  watch([name.split("-")[0]], () => {
    select.value = read();
  });
  return read;
}

addEventListener("popstate", () => {
  clearTimeout(pendingUrl);
  pendingUrl = 0;
  adopt(new URLSearchParams(location.hash.slice(1)));
});
addEventListener("beforeunload", rewriteUrl);
