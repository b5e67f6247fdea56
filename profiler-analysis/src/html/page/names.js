// Shortens long names, and keeps different ones different.

/**
 * Cuts the middle out, since names tend to differ at their ends.
 * @param {string} name
 * @param {number} room
 */
function withoutMiddle(name, room) {
  const head = Math.floor((room - 1) / 2);
  return name.length <= room ? name : `${name.slice(0, head)}…${name.slice(head + 1 - room)}`;
}

/**
 * @param {string} a
 * @param {string} b
 */
function commonLength(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/**
 * Names that would look alike show the place where they part from their nearest neighbour.
 * @param {string[]} names
 * @param {number} room in characters
 */
export function distinctNames(names, room) {
  /** @type {Map<string, string[]>} */
  const alike = new Map();
  for (const name of names) {
    const short = withoutMiddle(name, room);
    alike.set(short, [...(alike.get(short) ?? []), name]);
  }
  return names.map((name) => {
    const short = withoutMiddle(name, room);
    const others = alike.get(short)?.filter((other) => other !== name) ?? [];
    if (others.length === 0) return short;
    const partings = new Set(others.map((other) => commonLength(name, other)));
    const width = Math.max(3, Math.floor((room - 1) / (partings.size + 1)) - 1);
    const pieces = [...partings]
      .sort((a, b) => a - b)
      .map((at) => name.slice(Math.max(0, at - Math.floor(width / 2)), at + Math.ceil(width / 2)));
    return `${[name.slice(0, width), ...pieces].join("…")}…`;
  });
}
