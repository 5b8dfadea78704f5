// The caller's recent calls, with their errors, logs and latency.

import { figures } from "./about.js";
import { get } from "./api.js";
import { changeView } from "./changes.js";
import { fill, h } from "./dom.js";
import { duration, moment } from "./format.js";
import { badge, button, code, empty, fold, load, paged, problem, skillHref } from "./widgets.js";

const hasFailed = (call) => call.error_code && call.error_code !== "cancelled";

export function callsView(skill) {
  const onlyFailed = h("input", { type: "checkbox", onchange: () => refresh() });
  const body = h("div.stack");
  const refresh = () =>
    load(body, async () => {
      const calls = (await get("v1/calls")).calls.filter((call) => !skill || call.skill === skill);
      if (!calls.length)
        return empty("No calls yet", "Your calls appear here, from the console and from any client.");
      const shown = onlyFailed.checked ? calls.filter(hasFailed) : calls;
      const list = h("div.card.calls");
      const more = paged(list, shown, 50, "call", row);
      return [
        h("div.card", summary(calls)),
        shown.length ? [list, more] : empty("No errors", "No call failed."),
      ];
    });
  refresh();
  return h(
    "div.stack",
    h("div.row", button("Refresh", refresh), h("label.check", onlyFailed, "Errors only")),
    body,
  );
}

function summary(calls) {
  const times = calls.map((call) => call.duration_ms).sort((a, b) => a - b);
  const percentile = (share) => duration(times[Math.ceil(share * times.length) - 1]);
  return figures([
    ["Calls", String(calls.length)],
    ["Errors", String(calls.filter(hasFailed).length)],
    ["Median", percentile(0.5)],
    ["95th percentile", percentile(0.95)],
  ]);
}

function row(call) {
  const title = [
    h("span.name", call.skill || "A request"),
    call.error_code ? badge(call.error_code, hasFailed(call) ? "bad" : "warn") : badge("ok", "good"),
    h("span.number", duration(call.duration_ms)),
    h("time.muted.number", moment(call.ended_at)),
  ];
  return fold(title, () => {
    const log = h("div");
    load(log, async () => {
      if (!call.call_id) return h("p.muted", "It was refused before it became a call.");
      const { logs, ended_at } = await get(`v1/calls/${call.call_id}`);
      // A server that has restarted counts its calls anew.
      if (ended_at !== call.ended_at) return h("p.muted", "The server has restarted, and its log is gone.");
      return logs ? code(logs, "Log") : h("p.muted", "It logged nothing.");
    });
    const memory = call.peak_memory_mb === null ? "" : ` · peak memory ${Math.round(call.peak_memory_mb)} MB`;
    const link = call.error_code !== "not_found" && [
      " · ",
      h("a", { href: skillHref(call.skill) }, "Open the skill"),
    ];
    const error = call.error_message && problem({ message: call.error_message });
    const facts = call.call_id > 0 && h("p.muted", `Call ${call.call_id}${memory}`, link);
    return fill(h("div.stack"), error, call.change_id && changeView(call.change_id), log, facts);
  });
}
