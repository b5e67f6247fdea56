// What the tests use to read and work a report, as a person would.

export const one = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const texts = (selector) => all(selector).map((it) => it.textContent);
export const named = (selector, text) => all(selector).find((it) => it.textContent === text);

/** The cells of each row of the tables under a selector. */
export function rows(selector) {
  const found = [...document.querySelectorAll(`${selector} tbody tr`)];
  return found.map((row) => [...row.cells].map((cell) => cell.textContent));
}

export function press(selector, text) {
  named(selector, text).click();
}

export function isOnScreen(selector) {
  const { top, bottom, left, right } = one(selector).getBoundingClientRect();
  return top > -1 && left > -1 && bottom < innerHeight + 1 && right < innerWidth + 1;
}

export function pick(selector, value) {
  one(selector).value = value;
  one(selector).dispatchEvent(new Event("change"));
}

export function search(text) {
  one("#search").value = text;
  one("#search").dispatchEvent(new Event("input"));
  return one("#flame-status").textContent;
}

export function key(selector, name) {
  one(selector).dispatchEvent(new KeyboardEvent("keydown", { key: name }));
}

/** `across` is a fraction of the width, and `row` counts the canvas's rows of frames or cells. */
function placeIn(selector, across, row) {
  const height = selector === "#flame" ? 22 : 20;
  return { x: Math.floor(across * one(selector).clientWidth), y: (row + 0.5) * height };
}

export function mouse(type, selector, across, row) {
  const [box, { x, y }] = [one(selector).getBoundingClientRect(), placeIn(selector, across, row)];
  const where = { clientX: Math.ceil(box.left) + x, clientY: box.top + y, bubbles: true };
  one(selector).dispatchEvent(new MouseEvent(type, where));
}

/** The lines of the tooltip above its bar, or null if there is none. */
export function hover(selector, across, row) {
  mouse("mousemove", selector, across, row);
  const lines = [...one("#tooltip").childNodes].filter(
    (it) => !["DIV", "TABLE"].includes(it.nodeName),
  );
  return one("#tooltip").hidden ? null : lines.map((it) => it.textContent);
}

/** The colour drawn at a place, above any text, such as `#86b3f2`. */
export function colourAt(selector, across, row) {
  const { x, y } = placeIn(selector, across, row);
  const pixel = one(selector)
    .getContext("2d")
    .getImageData(x, y - 8, 1, 1).data;
  return `#${[...pixel.slice(0, 3)].map((it) => it.toString(16).padStart(2, "0")).join("")}`;
}

export function variable(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}
