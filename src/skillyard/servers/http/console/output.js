// Shows a value as what it is: text, a table, a chart, or fields that hold those.

import { fill, h } from "./dom.js";
import { count, readable } from "./format.js";
import { Numeral } from "./json.js";
import { fileIn, fileView, svgView } from "./media.js";
import { tableIn, tableView } from "./table.js";
import { button, code, fold, paged } from "./widgets.js";

const PAGE_LENGTH = 50_000;
const MAX_INLINE_LENGTH = 120;
const OPEN_DEPTH = 3;

const isScalar = (value) => !(value instanceof Map || Array.isArray(value));
const isShort = (value) =>
  typeof value !== "string" || (value.length <= MAX_INLINE_LENGTH && !value.includes("\n"));
const isInline = (value) =>
  isScalar(value)
    ? isShort(value)
    : !(value.size ?? value.length) || (value.length <= 12 && value.every(isWord));
const isWord = (value) => isScalar(value) && (typeof value !== "string" || /^[^,\n]{1,40}$/.test(value));

/** Takes what `parseExactly` gives. */
export function valueView(value, depth = 0) {
  if (typeof value === "string" && /^\s*(<\?xml[^>]*>\s*)?(<!DOCTYPE svg[^>]*>\s*)?<svg[\s>]/.test(value)) {
    return h(
      "div.stack",
      svgView(value),
      fold("Source", () => longText(value)),
    );
  }
  if (isInline(value)) return depth ? inline(value) : h("p.answer", inline(value));
  if (isScalar(value)) return longText(value);
  if (depth >= OPEN_DEPTH) return folded(value);
  const [file, table] = [fileIn(value), tableIn(value)];
  if (!file && !table) return Array.isArray(value) ? listView(value, depth) : fieldsView([...value], depth);
  const rest = Array.isArray(value) ? [] : [...value].filter(([key]) => !(file ?? table).keys.includes(key));
  return h(
    "div.stack",
    file ? fileView(file, longText) : tableView(table, cell),
    rest.length > 0 && fieldsView(rest, depth),
  );
}

function inline(value) {
  if (Array.isArray(value) && value.length)
    return h(
      "span",
      value.map((item, index) => [index && ", ", inline(item)]),
    );
  if (!isScalar(value) || value === "") return h("span.muted", "empty");
  if (value instanceof Numeral) return h("span.value", { title: value.text }, readable(value.text));
  return value === null ? h("span.muted", "null") : h("span.value", String(value));
}

function folded(value) {
  const title = Array.isArray(value) ? count(value.length, "item") : count(value.size, "field");
  return fold(title, () => valueView(value, 1));
}

function cell(value) {
  if (isInline(value)) return inline(value);
  return isScalar(value)
    ? fold(`${value.slice(0, MAX_INLINE_LENGTH)}…`, () => longText(value))
    : folded(value);
}

function listView(items, depth) {
  const list = h("ol.list");
  return h(
    "div",
    list,
    paged(list, items, 50, "item", (item) => h("li", valueView(item, depth + 1))),
  );
}

function fieldsView(entries, depth) {
  const list = h("dl.values");
  const row = ([key, value]) =>
    h(isInline(value) ? "div" : "div.block", h("dt", key), h("dd", valueView(value, depth + 1)));
  return h("div", list, paged(list, entries, 50, "field", row));
}

export function longText(text) {
  const [block, footer] = [code("", "Text"), h("p.row")];
  let shown = 0;
  const [label, more] = [h("span.muted"), button("Show more", show)];
  function show() {
    block.append(text.slice(shown, (shown += PAGE_LENGTH)));
    label.textContent = `${Math.min(shown, text.length).toLocaleString("en")} of ${count(text.length, "character")}`;
    more.hidden = shown >= text.length;
  }
  show();
  return h("div", block, text.length > PAGE_LENGTH && fill(footer, label, more));
}
