// Runs a skill from its form: confirmation, progress, cancel and the result.

import { activity } from "./activity.js";
import { stream } from "./api.js";
import { copyDialog } from "./copy.js";
import { fill, h } from "./dom.js";
import { argumentsForm } from "./form.js";
import { duration } from "./format.js";
import { parseExactly, pretty } from "./json.js";
import { writtenPictures } from "./media.js";
import { longText, valueView } from "./output.js";
import { badge, button, code, dialog, download, empty, fold, problem, tabs } from "./widgets.js";

export function runView(details, overview) {
  const { name, parameters_schema, requires_confirmation } = details.definition;
  const form = argumentsForm(parameters_schema);
  const status = h("div.row", { role: "status" });
  const body = h(
    "div.stack",
    empty("Nothing has run yet", "Fill in the arguments and choose Run, or press Ctrl+Enter."),
  );
  const widen = button("Widen", toggleWidth, ".small.widen");
  const head = h("div.row.title", h("h2", "Result"), h("div.row", status, widen));
  const result = h("section.card.result", { "aria-label": "Result" }, head, body);
  const start = h("button.primary", "Run");
  const cancel = button("Cancel", () => running.abort(), ".danger", { hidden: true });
  const own = requires_confirmation ? [name] : [];
  let [running, confirmed] = [null, own];

  async function onsubmit(event) {
    event.preventDefault();
    const text = !running && form.read();
    if (
      !text ||
      (requires_confirmation && !(await confirm(name, "It asks before it runs, with these arguments:", text)))
    )
      return;
    confirmed = own;
    for (;;) {
      const inner = await run(text);
      const why = `${name} stopped because it needs ${inner}, which asks first. It would run again from its start, with:`;
      if (!inner || confirmed.includes(inner) || !(await confirm(inner, why, text))) return;
      confirmed = [...confirmed, inner];
    }
  }

  /** Gives the name of a skill that the call needed confirmed, if that is why it failed. */
  async function run(text) {
    const live = activity();
    let unconfirmed;
    setRunning(new AbortController());
    fill(status, h("span.spinner"), "Running");
    fill(body, live.progressNode, live.logNode);
    result.scrollIntoView({ block: "nearest" });
    try {
      const listeners = { ...live.listeners, unconfirmed: ({ skill }) => (unconfirmed = skill) };
      const answer = await stream(name, text, confirmed, running.signal, listeners);
      return show(answer, live.logNode) === "confirmation_required" && unconfirmed;
    } catch (error) {
      const wasCancelled = running.signal.aborted;
      fill(status, wasCancelled ? badge("Cancelled", "warn") : badge("Failed", "bad"));
      fill(
        body,
        wasCancelled ? h("p.muted", "What it had already done is not undone.") : problem(error),
        live.logNode,
      );
    } finally {
      live.stop();
      setRunning(null);
    }
  }

  function show(answer, log) {
    const { error, duration_ms, cached } = JSON.parse(answer);
    const exact = parseExactly(answer);
    fill(
      status,
      error ? badge("Failed", "bad") : badge("Succeeded", "good"),
      cached && badge("Cached"),
      duration(duration_ms),
    );
    const asJson = () =>
      h(
        "div.stack",
        longText(pretty(answer)),
        h(
          "div",
          download("Download", `${name}.json`, () => answer),
        ),
      );
    const metadata = exact.get("metadata");
    const asOutput = () => h("div.stack", writtenPictures(metadata.get("files")), valueView(exact.get("output")));
    const shown = error ? problem(error) : tabs("Result", { Output: asOutput, JSON: asJson });
    fill(body, shown, metadata.size > 0 && fold("Metadata", () => valueView(metadata)), log);
    return error?.code;
  }

  function setRunning(controller) {
    const hadFocus = [start, cancel].includes(document.activeElement);
    running = controller;
    [start.disabled, cancel.hidden] = [Boolean(running), !running];
    // Not on Cancel, or a held Enter key would start and stop calls by turns.
    if (hadFocus) (running ? actions : start).focus({ preventScroll: true });
  }

  function toggleWidth() {
    widen.textContent = result.parentNode.classList.toggle("widened") ? "Narrow" : "Widen";
    result.scrollIntoView({ block: "nearest" });
  }

  function copy() {
    const text = form.read();
    if (text)
      copyDialog({ name, text, confirmed, options: details.cli_options, needsToken: overview.needs_token });
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.currentTarget.requestSubmit();
  }

  const actions = h("div.row.actions", { tabindex: -1 }, start, cancel, button("Copy as…", copy));
  const title = h("div.row.title", h("h2", "Arguments"), form.mode);
  const card = h(
    "form.card",
    { "aria-label": "Arguments", novalidate: true, onsubmit, onkeydown },
    title,
    form.node,
    actions,
  );
  return { node: h("div.columns", card, result), isRunning: () => Boolean(running) };
}

async function confirm(name, why, text) {
  const body = h("div.stack", h("p", why), code(pretty(text), "Arguments to confirm"));
  return (await dialog(`Run ${name}?`, body, "Do not run", "Confirm and run")) === "Confirm and run";
}
