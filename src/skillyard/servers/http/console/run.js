// Runs a skill from its form: confirmation, progress, cancel and the result.

import { activity } from "./activity.js";
import { memory, stream } from "./api.js";
import { copyDialog } from "./copy.js";
import { fill, h } from "./dom.js";
import { argumentsForm } from "./form.js";
import { duration } from "./format.js";
import { cancelJob, follow } from "./jobs.js";
import { confirmFirst, questionsOf } from "./questions.js";
import { resultView } from "./result.js";
import { refresh, server } from "./server.js";
import { badge, button, empty, problem } from "./widgets.js";

export function runView(details) {
  const { name, pack, parameters_schema, requires_confirmation } = details.definition;
  const [formKey, jobKey] = [`page form ${name}`, `page job ${name}`];
  const form = argumentsForm(parameters_schema, memory.get(formKey), (draft) => memory.set(formKey, draft));
  const status = h("div.row", { role: "status" });
  const body = h(
    "div.stack",
    empty("Nothing has run yet", "Fill in the arguments and choose Run, or press Ctrl+Enter."),
  );
  const widen = button("Widen", toggleWidth, ".small.widen");
  const head = h("div.row.title", h("h2", "Result"), h("div.row", status, widen));
  const result = h("section.card.result", { "aria-label": "Result" }, head, body);
  const start = h("button.primary", "Run");
  const cancel = button("Cancel", stop, ".danger", { hidden: true });
  const confirmed = requires_confirmation ? [name] : [];
  // While a call runs: what ends the wait for it, its job's id once that is known, and whether to cancel it.
  let running = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return;
    const text = form.read();
    if (!text) return showNotRun("A field needs mending first.");
    if (requires_confirmation && !(await confirmFirst(details.definition, text)))
      return showNotRun("You declined to run it.");
    await watch(text);
  }

  function showNotRun(why) {
    fill(status, badge("Not run"));
    fill(body, h("p.muted", why));
  }

  /** Runs the call with these arguments, or with none follows the job that ran before a reload. */
  async function watch(text) {
    const live = activity();
    const own = { waiting: new AbortController(), jobId: text ? null : memory.get(jobKey), questions: null };
    setRunning(own);
    fill(status, h("span.spinner"), "Running");
    fill(body, live.progressNode, live.logNode);
    bringIntoView();
    try {
      const answer = (text && (await streamed(text, own, live))) || (await followed(own, live));
      if (own.isCancelled && !(answer && JSON.parse(answer).success)) throw new Error();
      if (answer) show(answer, live.logNode);
      else showCancelled(live.logNode);
    } catch (error) {
      if (own.isCancelled) return showCancelled(live.logNode);
      fill(status, badge("Failed", "bad"));
      fill(body, problem(error), live.logNode);
    } finally {
      own.questions?.show([]);
      memory.remove(jobKey);
      live.stop();
      setRunning(null);
      bringIntoView();
    }
  }

  function streamed(text, own, live) {
    function job({ id }) {
      memory.set(jobKey, (own.jobId = id));
      own.questions = questionsOf(name, id);
      if (own.isCancelled) stop();
    }
    const listeners = { ...live.listeners, job, question: (asked) => own.questions.add(asked) };
    return stream(name, text, confirmed, own.waiting.signal, listeners);
  }

  /** The call is a job, so it goes on when its connection breaks. */
  async function followed(own, live) {
    if (!own.jobId)
      throw new Error("The connection broke before the call ended. It may have done part of its work.");
    own.questions ??= questionsOf(name, own.jobId);
    const onNews = ({ progress, logs, questions }) => {
      live.catchUp(progress, logs);
      own.questions.show(questions);
    };
    try {
      return (await follow(own.jobId, own.waiting.signal, onNews)).answer;
    } catch (error) {
      if (error.status !== 404) throw error;
      throw new Error("The call ended just as the page lost sight of it. Recent calls says how.");
    }
  }

  async function stop() {
    const own = running;
    own.isCancelled = true;
    try {
      // With no job yet, leaving ends a plain call. A job that is about to be named is cancelled then.
      if (own.jobId) await cancelJob(own.jobId);
      else setTimeout(() => own.jobId || own.waiting.abort(), 1000);
    } catch (error) {
      own.isCancelled = error.status === 404;
      if (!own.isCancelled) body.prepend(problem(error));
    }
  }

  function showCancelled(log) {
    fill(status, badge("Cancelled", "warn"));
    const changes = h("a", { href: "#/changes" }, "Changes");
    fill(
      body,
      h("p.muted", "A script's changes to files are taken back. ", changes, " has what is left."),
      log,
    );
  }

  function show(answer, log) {
    const { error, duration_ms, cached } = JSON.parse(answer);
    fill(
      status,
      error ? badge("Failed", "bad") : badge("Succeeded", "good"),
      cached && badge("Cached"),
      duration(duration_ms),
    );
    const shown = status.firstChild;
    refresh().then(() => {
      if (Object.hasOwn(server.overview.broken_packs, pack)) shown.after(badge("Old code", "warn"));
    });
    fill(body, resultView(name, answer), log);
  }

  /** On a narrow screen the result lies below the form. */
  function bringIntoView() {
    const isBelow = result.offsetTop > card.offsetTop;

    result.scrollIntoView({ block: isBelow ? "start" : "nearest" });
  }

  function setRunning(own) {
    const hadFocus = [start, cancel].includes(document.activeElement);
    running = own;
    [start.disabled, cancel.hidden] = [Boolean(running), !running];
    // Not on Cancel, or a held Enter key would start and stop calls by turns.
    if (hadFocus) (running ? actions : start).focus({ preventScroll: true });
  }

  function toggleWidth() {
    widen.textContent = result.parentNode.classList.toggle("widened") ? "Narrow" : "Widen";
    result.scrollIntoView({ block: "nearest" });
  }

  function copy() {
    const [text, needsToken] = [form.read(), server.overview.needs_token];
    if (text) copyDialog({ name, text, confirmed, options: details.cli_options, needsToken });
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
  if (memory.get(jobKey)) watch(null);
  return { node: h("div.columns", card, result), isRunning: () => Boolean(running) };
}
