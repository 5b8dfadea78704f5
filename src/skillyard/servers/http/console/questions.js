// Asks before a skill runs.

import { send } from "./api.js";
import { fill, h } from "./dom.js";
import { parseExactly, pretty, stringify } from "./json.js";
import { MASK, withoutSecrets } from "./secrets.js";
import { button, code, dialog, problem } from "./widgets.js";

const [NO, YES] = ["Do not run", "Confirm and run"];

/** Holds the questions of running calls. They never take the focus, since someone may be typing. */
export const questionsNode = h("div", { "aria-live": "polite" });

function shownArguments(text, schema) {
  return code(pretty(stringify(withoutSecrets(parseExactly(text), schema, MASK))), "Arguments to confirm");
}

export async function confirmFirst({ name, parameters_schema }, text) {
  const why = h("p", "It asks before it runs, with these arguments:");
  const body = h("div.stack", why, shownArguments(text, parameters_schema));
  return (await dialog(`Run ${name}?`, body, NO, YES)) === YES;
}

/** The questions of one job. `show` takes those that are open, and removes the others. */
export function questionsOf(caller, jobId) {
  const shown = new Map();
  function add({ key, skill, arguments_json, schema }) {
    if (shown.has(key)) return;
    async function answer(agreed) {
      try {
        await send("POST", `v1/jobs/${jobId}/answers/${key}`, JSON.stringify({ agreed }));
        node.remove();
      } catch (error) {
        if (error.status === 404) node.remove();
        else fill(trouble, problem(error));
      }
    }
    const trouble = h("div");
    const node = h(
      "div.notice.warn.question",
      { role: "dialog", "aria-label": `Run ${skill}?` },
      h("strong", `Run ${skill}?`),
      h("p", `${caller} waits to call it with these arguments:`),
      shownArguments(arguments_json, schema),
      trouble,
      h(
        "div.row",
        button(NO, () => answer(false)),
        button(YES, () => answer(true), ".primary"),
      ),
    );
    shown.set(key, node);
    questionsNode.append(node);
  }
  function show(open) {
    open.forEach(add);
    for (const [key, node] of shown) if (!open.some((question) => question.key === key)) node.remove();
  }
  return { add, show };
}
