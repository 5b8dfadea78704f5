// One skill's page.

import { accessView, schemaView } from "./about.js";
import { get } from "./api.js";
import { callsView } from "./calls.js";
import { fill, h } from "./dom.js";
import { instructionsView } from "./instructions.js";
import { runView } from "./run.js";
import { server } from "./server.js";
import { badge, notice, problem, tabs } from "./widgets.js";

const KEPT_PAGES = 20;
// So that a look at another page neither clears a form nor loses a running call.
const pages = new Map();
let followServer = () => {};
server.addEventListener("change", () => followServer());

const detailsOf = (name) => get(`v1/details/${encodeURIComponent(name)}`);

export async function skillView(name) {
  let details = await detailsOf(name);
  const [warnings, body] = [h("div.stack"), h("div")];
  const head = h("div.stack");
  function draw() {
    const { definition, access } = details;
    fill(
      head,
      h("div.row.title.start", h("h1", definition.name), h("div.row", badges(definition, access))),
      h("p.description", definition.description),
    );
    fill(body, tabs("About this skill", panelsOf(details), ["Calls"]));
  }
  followServer = async () => {
    if (!body.isConnected) return;
    try {
      const before = JSON.stringify([details.definition, details.instructions]);
      details = await detailsOf(name);
      fill(warnings, warningsFor(details));
      if (JSON.stringify([details.definition, details.instructions]) !== before) draw();
    } catch (error) {
      fill(warnings, problem(error));
    }
  };
  draw();
  return [h("a.back", { href: "#/" }, "← All skills"), head, fill(warnings, warningsFor(details)), body];
}

function panelsOf(details) {
  const { definition, instructions, access } = details;
  const version = JSON.stringify(definition);
  const kept = pages.get(definition.name);
  const run = kept && (kept.version === version || kept.run.isRunning()) ? kept.run : runView(details);
  pages.delete(definition.name);
  pages.set(definition.name, run === kept?.run ? kept : { version, run });
  for (const [old, page] of pages) if (pages.size > KEPT_PAGES && !page.run.isRunning()) pages.delete(old);
  return {
    Run: () => run.node,
    Instructions: instructions && (() => instructionsView(details)),
    Access: () => accessView(access),
    Schema: () => schemaView(definition),
    Calls: () => callsView(definition.name),
  };
}

function warningsFor({ definition, access, unmet_needs }) {
  const broken = Object.entries(server.overview.broken_packs).find(([pack]) => pack === definition.pack);
  const needs = unmet_needs.map(({ name, kind, fix }) => `${name} (${kind}): ${fix}`).join("\n");
  return [
    broken && notice("warn", "Its latest edit did not load, so a call runs the old code", broken[1]),
    access.refusal && problem({ code: "It cannot run yet", message: access.refusal }),
    needs && notice("warn", "Its pack may need what this server lacks", needs),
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
