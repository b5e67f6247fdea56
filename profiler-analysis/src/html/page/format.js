// Numbers as people read them.

/** @type {[number, string][]} */
const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "us"],
];

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} value */
export function count(value) {
  return WHOLE.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * Three significant digits, in the unit that suits them.
 * @param {number} nanoseconds
 */
export function duration(nanoseconds) {
  const unit = UNITS.find(([size]) => nanoseconds >= size * 0.9995);
  if (!unit) return nanoseconds === 0 ? "0" : `${count(nanoseconds)} ns`;
  const value = nanoseconds / unit[0];
  return `${value >= 99.95 ? count(value) : value.toFixed(value >= 9.995 ? 1 : 2)} ${unit[1]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  if (part === 0) return "0%";
  const share = (100 * part) / whole;
  return share < 0.1 ? "<0.1%" : `${share.toFixed(share >= 99.95 ? 0 : 1)}%`;
}

/** @param {number} bytes */
export function byteSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = units.findLastIndex((_, index) => index === 0 || bytes >= 0.976 * 1024 ** index);
  return `${power === 0 ? bytes : (bytes / 1024 ** power).toFixed(2)} ${units[power]}`;
}

/** @param {number} time a Unix time in milliseconds */
export function timeOfDay(time) {
  return new Date(time).toISOString().slice(0, -5).replace("T", " ");
}

/** @param {{from: number, to: number}} times Unix times in milliseconds */
export function span({ from, to }) {
  return `${duration((to - from) * 1e6)} from ${timeOfDay(from)} UTC`;
}
