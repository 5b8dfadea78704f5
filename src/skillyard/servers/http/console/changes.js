// What calls have done to the workspace, with a diff and the way back.

import { get, send } from "./api.js";
import { fill, h } from "./dom.js";
import { count, moment } from "./format.js";
import { badge, button, code, empty, fold, load, notice, paged, problem } from "./widgets.js";

const DIFF_LINES_AT_ONCE = 500;
const KIND_TONES = { added: "good", changed: "warn", removed: "bad" };
const LINE_KINDS = { "+": ".added", "-": ".removed", "@": ".muted" };
const STATUS_WORDS = { undone: "undone", rolled_back: "rolled back" };

const pathCount = (change) => change.changes.length + (change.changes_not_listed ?? 0);

/** One change: its paths, its diff, and Undo. */
export function changeView(id) {
  const [node, outcome] = [h("div.stack"), h("div")];
  async function undo() {
    try {
      const { left } = await send("POST", `v1/changes/${id}/undo`);
      const kept = left.map(({ path, reason }) => `${path}: ${reason}`).join("\n");
      fill(outcome, kept && notice("warn", "These were left as they are", kept));
      draw();
    } catch (error) {
      fill(outcome, problem(error));
    }
  }
  const draw = () =>
    load(node, async () => {
      const change = await get(`v1/changes/${id}`);
      const paths = h("ul.paths");
      const line = ({ path, kind }) => h("li", badge(kind, KIND_TONES[kind]), " ", h("code", path));
      const action = change.status === "applied" && button("Undo", undo, ".small");
      return [
        h("div.row", h("h3", `Changed ${count(pathCount(change), "path")}`), action || statusBadge(change)),
        outcome,
        paths,
        paged(paths, change.changes, 10, "path", line),
        change.diff && fold("Diff", () => diffView(change)),
      ];
    });
  draw();
  return h("section", { "aria-label": "Changes" }, node);
}

const statusBadge = ({ status }) =>
  badge(STATUS_WORDS[status] ?? status, status === "applied" ? "good" : "warn");

function diffView({ diff, diff_is_cut }) {
  const block = code("", "Diff");
  const line = (text) => h(`span${LINE_KINDS[text[0]] ?? ""}`, `${text}\n`);
  const more = paged(block, diff.trimEnd().split("\n"), DIFF_LINES_AT_ONCE, "line", line);
  return h(
    "div",
    block,
    more,
    diff_is_cut && h("p.muted", "It is cut here. `skillyard changes` shows it whole."),
  );
}

export function changesView() {
  const body = h("div.stack");
  const refresh = () =>
    load(body, async () => {
      const { changes } = await get("v1/changes");
      if (!changes.length) return empty("No changes", "What your calls do to your files appears here.");
      const list = h("div.card.calls");
      return [list, paged(list, changes, 50, "change", row)];
    });
  refresh();
  return h("div.stack", h("div.row", button("Refresh", refresh)), body);
}

function row(change) {
  const title = [
    h("span.name", change.skill, " ", h("span.muted", change.title || change.changes[0]?.path)),
    statusBadge(change),
    h("span.number", count(pathCount(change), "path")),
    h("time.muted.number", moment(Date.parse(change.time) / 1000)),
  ];
  return fold(title, () => h("div", changeView(change.id)));
}
