// Builds the page from nodes and text. Nothing is ever parsed as markup.

/** @typedef {Node | string} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page lacks #${id}`);
  return found;
}

/**
 * @param {string} className
 * @param {string} text
 * @param {() => void} action
 */
export function button(className, text, action) {
  const made = element("button", className, text);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {"td" | "th"} tag
 * @param {Content[]} cells
 */
export function tableRow(tag, cells) {
  return element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
}

/**
 * Marks a control, so that the one that takes its place can be given the focus.
 * @template {HTMLElement} Control
 * @param {Control} control
 * @param {string} key
 */
export function keyed(control, key) {
  control.dataset.key = key;
  return control;
}

/** Returns what gives the focus back to the element that has it now, or to its successor. */
export function rememberFocus() {
  const focused = document.activeElement;
  return (preventScroll = false) => {
    if (!(focused instanceof HTMLElement)) return;
    const successor = focused.isConnected
      ? focused
      : document.querySelector(`[data-key="${CSS.escape(focused.dataset.key ?? "")}"]`);
    if (successor instanceof HTMLElement) successor.focus({ preventScroll });
  };
}

/** @param {[string, string][]} facts */
export function factItems(facts) {
  return facts.map(([name, value]) =>
    element("div", "", element("dt", "", name), element("dd", "", value)),
  );
}

/**
 * The present value of one of the style sheet's variables.
 * @param {string} name
 */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Clears a canvas and sizes it, so that drawing in CSS pixels is sharp.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function freshContext(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  context.font = `11px ${themed("mono")}`;
  return context;
}

/**
 * Cuts text to a number of characters.
 * @param {string} text
 * @param {number} room
 */
export function fitted(text, room) {
  if (text.length <= room) return text;
  return room < 3 ? "" : `${text.slice(0, Math.floor(room) - 1)}…`;
}

/**
 * @param {MouseEvent} event
 * @param {HTMLElement} within
 */
export function pointOf(event, within) {
  const box = within.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

const tooltip = byId("tooltip", HTMLElement);

export function hideTooltip() {
  tooltip.hidden = true;
}

/**
 * @param {MouseEvent} event
 * @param {Content[]} content
 */
export function showTooltip(event, content) {
  const gap = 14;
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.min(event.clientX + gap, document.documentElement.clientWidth - width - gap);
  const fitsBelow = event.clientY + gap + height < innerHeight;
  const top = fitsBelow ? event.clientY + gap : event.clientY - gap - height;
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${Math.max(0, top)}px`;
}
