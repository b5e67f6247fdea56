// What was run, where its time went, and what stands out.

import { notMeasured, partLabel, stackedBar } from "./bars.js";
import { byId, element, factItems, keyed } from "./dom.js";
import { duration, percent, span } from "./format.js";
import { isOnCpu, kernelMeasures, profile, SCHED, sum, USER } from "./profile.js";
import { listingTable } from "./sorting.js";
import { choose, chosen, link, watch } from "./state.js";
import { chosenColumns, chosenPeriods, functionChoice, openFunction, tree } from "./view.js";

/** @import { Content } from "./dom.js" */
/** @import { Finding, Period } from "./profile.js" */

const COLUMNS_QUOTED = 2;

/** @type {Record<string, string>} */
const SECTION_LINKS = {
  waits: "See the waits",
  culprits: "See the culprits",
  programs: "See the programs",
  ranks: "Compare the ranks",
};

export function showHeader() {
  byId("command", HTMLElement).textContent = profile.command;
  document.title = `${profile.command} · ktau`;
  byId("facts", HTMLElement).append(...factItems(profile.facts));
  const notices = byId("notices", HTMLElement);
  for (const notice of profile.notices) notices.append(element("p", "notice", notice));
  for (const note of profile.notes) notices.append(element("p", "hint", note));
}

export function watchPrograms() {
  const { programs } = profile;
  byId("programs", HTMLElement).hidden = programs === null;
  if (programs === null) return;
  watch(["programs"], () => {
    const table = listingTable("programs", programs);
    byId("programs", HTMLElement).replaceChildren(element("h2", "whole", programs.heading), table);
  });
}

/** Goes to the section that a link has led to. */
export function revealSection() {
  const section = document.getElementById(chosen("at") ?? "");
  section?.scrollIntoView();
  section?.focus({ preventScroll: true });
}

/** @param {NonNullable<Finding["deeper"]>} deeper */
function deeperLink([view, index]) {
  if (view === "function") {
    return link("See the function", functionChoice(index), () => openFunction(index));
  }
  const byGroup = { "table-group": kernelMeasures[index].name, "table-sort": "-group" };
  const changes = view === "group" ? { ...byGroup, at: "functions" } : { at: view };
  return link(SECTION_LINKS[view] ?? "Rank the functions by it", changes, () => {
    choose(changes);
    revealSection();
  });
}

/**
 * @param {Finding} finding
 * @param {number} place
 */
function findingItem({ text, notable, deeper }, place) {
  const more = deeper ? [" ", keyed(deeperLink(deeper), `finding ${place}`)] : [];
  return element("li", notable ? "finding" : "", element("span", "", text), ...more);
}

/**
 * @param {string} title
 * @param {number} all
 * @param {HTMLElement} bar
 * @param {[Content, number | null][]} entries each with its time, if that was measured
 */
function timeBlock(title, all, bar, entries) {
  const legend = entries.flatMap(([label, time]) => {
    if (time === 0) return [];
    const figures =
      time === null
        ? [notMeasured()]
        : [element("b", "", duration(time)), element("span", "hint", ` ${percent(time, all)}`)];
    return element("span", "", label, " ", ...figures);
  });
  const heading = element("h3", "", `${title}: `, element("b", "", duration(all)));
  return element("div", "", heading, bar, element("div", "legend", ...legend));
}

function onCpuBlock() {
  const parts = tree.functions[0].total.map((time, part) => (isOnCpu(part) ? time : 0));
  /** @type {[Content, number | null][]} */
  const entries = [];
  profile.parts.forEach(({ meaning, measured }, part) => {
    const hint = part === USER && profile.divided ? "" : element("span", "hint", ` ${meaning}`);
    const label = element("span", "", partLabel(part), hint);
    if (isOnCpu(part)) entries.push(measured ? [label, parts[part]] : [partLabel(part), null]);
  });
  const title = profile.parts[SCHED].measured ? "On the CPU" : "On or off the CPU";
  return timeBlock(title, sum(parts), stackedBar(parts), entries);
}

/**
 * A period's time off the CPU: names, colours and times.
 * @param {Period} period
 * @returns {[string, string, number][]}
 */
export function offCpuStates({ queued, blocked, idle }) {
  return [
    [profile.whole.idle === null ? "blocked" : "held up", "held", blocked - (idle ?? 0)],
    ["waiting for a CPU", "queued", queued],
    ["idle", "idle", idle ?? 0],
  ];
}

function offCpuBlock() {
  if (!profile.parts[SCHED].measured) return element("h3", "", "Off the CPU: ", notMeasured());
  const ofPeriods = chosenPeriods().map(offCpuStates);
  const times = ofPeriods[0].map((_, at) => sum(ofPeriods.map((states) => states[at][2])));
  const bar = element("div", "bar");
  /** @type {[Content, number][]} */
  const entries = ofPeriods[0].map(([name, colour], at) => {
    const [piece, swatch] = [element("span"), element("span", "swatch")];
    piece.style.cssText = `flex: ${times[at]} 0 0; background: var(--${colour})`;
    swatch.style.background = `var(--${colour})`;
    bar.append(piece);
    return [element("span", "", swatch, name), times[at]];
  });
  return timeBlock("Off the CPU", sum(times), bar, entries);
}

/**
 * The rules judge each column by itself, so a longer window has what stands out in its busiest.
 * @returns {Finding[]}
 */
function chosenFindings() {
  const columns = chosenColumns();
  if (columns.length < 2) return chosenPeriods()[0].findings;
  /** @param {Period} period */
  const active = ({ onCpu, queued, blocked, idle }) => onCpu + queued + blocked - (idle ?? blocked);
  const notable = columns.filter((column) => column.findings.some((it) => it.notable));
  const shown = notable.toSorted((a, b) => active(b) - active(a)).slice(0, COLUMNS_QUOTED);
  const findings = shown.flatMap((column) =>
    column.findings.flatMap((it) =>
      it.notable ? { ...it, text: `${span(column)}: ${it.text}` } : [],
    ),
  );
  const which =
    notable.length > 0
      ? `Something stands out in ${notable.length}`
      : "Nothing that was measured stands out in any";
  const text = `${which} of these ${columns.length} columns.`;
  const more = notable.length > shown.length ? " The busiest of them:" : "";
  return [{ text: text + more, notable: false, deeper: null }, ...findings];
}

export function showSummary() {
  const findings = chosenFindings();
  byId("findings", HTMLElement).replaceChildren(...findings.map(findingItem));
  byId("overview", HTMLElement).replaceChildren(onCpuBlock(), offCpuBlock());
}
