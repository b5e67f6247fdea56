// What was run, what was lost, and where all the time went.

import { notMeasured, partLabel, stackedBar } from "./bars.js";
import { byId, element, factItems } from "./dom.js";
import { duration, percent } from "./format.js";
import { partsOf, profile, sum } from "./profile.js";

export function showHeader() {
  byId("command", HTMLElement).textContent = profile.command;
  document.title = `${profile.command} · ktau`;
  byId("facts", HTMLElement).append(...factItems(profile.facts));

  const notices = byId("notices", HTMLElement);
  for (const notice of profile.notices) notices.append(element("p", "notice", notice));
  for (const note of profile.notes) notices.append(element("p", "hint", note));

  const parts = partsOf(profile.functions[0].total);
  const legend = parts.map((time, part) => {
    const share = time > 0 ? ` ${percent(time, sum(parts))}` : "";
    const figures = profile.parts[part].measured
      ? [element("b", "", duration(time)), element("span", "hint", share)]
      : [notMeasured()];
    return element("span", "", partLabel(part), " ", ...figures);
  });
  byId("overview", HTMLElement).append(stackedBar(parts), element("div", "legend", ...legend));
}
