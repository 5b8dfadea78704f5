// One skill's page.

import { accessView, instructionsView, schemaView } from "./about.js";
import { get } from "./api.js";
import { callsView } from "./calls.js";
import { h } from "./dom.js";
import { runView } from "./run.js";
import { badge, problem, tabs } from "./widgets.js";

const KEPT_PAGES = 20;
// So that a look at another page neither clears a form nor loses a running call.
const pages = new Map();

export async function skillView(name, overview) {
  const details = await get(`v1/details/${encodeURIComponent(name)}`);
  const { definition, instructions, access } = details;
  const version = JSON.stringify(definition);
  const kept = pages.get(definition.name);
  const run =
    kept && (kept.version === version || kept.run.isRunning()) ? kept.run : runView(details, overview);
  pages.delete(definition.name);
  pages.set(definition.name, run === kept?.run ? kept : { version, run });
  for (const [old, page] of pages) if (pages.size > KEPT_PAGES && !page.run.isRunning()) pages.delete(old);

  const panels = {
    Run: () => run.node,
    Instructions: instructions && (() => instructionsView(instructions)),
    Access: () => accessView(access),
    Schema: () => schemaView(definition),
    Calls: () => callsView(definition.name),
  };
  return [
    h("a.back", { href: "#/" }, "← All skills"),
    h("div.row.title", h("h1", definition.name), h("div.row", badges(definition, access))),
    h("p.description", definition.description),
    access.refusal && problem({ code: "It cannot run yet", message: access.refusal }),
    tabs("About this skill", panels, ["Calls"]),
  ];
}

function badges(definition, access) {
  return [
    access.confined !== null && (access.confined ? badge("Confined", "good") : badge("Not confined", "warn")),
    definition.requires_network ? badge("Network", "warn") : access.confined && badge("No network"),
    access.rules.some((rule) => rule.subject === "Changes") && badge("Changes files", "warn"),
    definition.requires_confirmation && badge("Asks first", "warn"),
    definition.cacheable && badge("Cached"),
  ];
}
