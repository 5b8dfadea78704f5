// What a skill says of itself, and what the server says that it may touch.

import { h } from "./dom.js";
import { pretty } from "./json.js";
import { code, paged } from "./widgets.js";

const LIMITS = {
  timeout_seconds: ["Time", " s"],
  memory_limit_mb: ["Memory", " MB"],
  process_limit: ["Processes", ""],
  scratch_limit_mb: ["Scratch disk", " MB"],
  file_limit_mb: ["Written file", " MB"],
  output_limit_mb: ["Output", " MB"],
};
const FACTS = [
  "pack",
  "version",
  "source",
  "category",
  "aliases",
  "tags",
  "capabilities",
  "supported_formats",
];

export const card = (title, ...content) => h("section.card", h("h2", title), content);

export function figures(pairs) {
  return h(
    "dl.figures",
    pairs.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );
}

export function accessView({ rules, limits }) {
  const rows = rules.map(({ subject, text, names }, index) => {
    const list = h("ul.names");
    const more = paged(list, names, 20, "name", (name) => h("li", h("code", name)));
    return [rules[index - 1]?.subject !== subject && h("dt", subject), h("dd", text, list, more)];
  });
  const stated = Object.entries(limits).map(([key, value]) => {
    const [label, unit] = LIMITS[key] ?? [key, ""];
    return [label, value.toLocaleString("en") + unit];
  });
  return h(
    "div.stack",
    card("What it may touch", h("dl.facts", rows)),
    card("Limits of one call", figures(stated)),
  );
}

export function schemaView(definition) {
  const facts = FACTS.map((key) => [key.replace("_", " "), [definition[key] ?? []].flat().join(", ")]);
  facts.push([
    "traits",
    ["read_only", "idempotent", "cacheable"].filter((key) => definition[key]).join(", "),
  ]);
  facts.push(["example requests", definition.examples.join("\n")]);
  const schema = (title, value) => value && card(title, code(pretty(JSON.stringify(value)), title));
  return h(
    "div.stack",
    card(
      "Definition",
      h(
        "dl.facts",
        facts.map(([key, value]) => value && [h("dt", key), h("dd", value)]),
      ),
    ),
    h(
      "div.columns",
      schema("Parameters", definition.parameters_schema),
      schema("Output", definition.output_schema),
    ),
  );
}
