// Finds the table in a value, and draws it.

import { h } from "./dom.js";
import { Numeral, stringify } from "./json.js";
import { copyButton, download, paged } from "./widgets.js";

const MAX_COLUMNS = 200;
const ROWS_AT_ONCE = 100;

const allOf = (value, test) => Array.isArray(value) && value.length > 0 && value.every(test);
const isText = (value) => typeof value === "string";

/** Records, rows of one length, or `columns` beside `rows` or a square `matrix`. `keys` are those it used. */
export function tableIn(value) {
  const table = value instanceof Map ? labelled(value) : bare(value);
  return table?.width > 0 && table.width <= MAX_COLUMNS ? table : undefined;
}

function bare(rows) {
  if (allOf(rows, (row) => Array.isArray(row) && row.length === rows[0].length))
    return { rows, width: rows[0].length };
  if (!allOf(rows, (row) => row instanceof Map && !row.has("mime_type"))) return undefined;
  const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  return { columns, rows, width: columns.length };
}

function labelled(value) {
  const [stated, rows, matrix] = ["columns", "rows", "matrix"].map((key) => value.get(key));
  const isTyped = allOf(
    stated,
    (column) => column instanceof Map && column.size === 2 && isText(column.get("type")),
  );
  const [columns, types] = isTyped
    ? ["name", "type"].map((key) => stated.map((column) => column.get(key)))
    : [stated];
  if (!allOf(columns, isText)) return undefined;
  const width = columns.length;
  const fits = (row) => Array.isArray(row) && row.length === width;
  const isRecord = (row) => row instanceof Map && [...row.keys()].every((key) => columns.includes(key));
  if (Array.isArray(rows) && rows.every((row) => fits(row) || isRecord(row))) {
    return { columns, types, rows, width, keys: ["columns", "rows"] };
  }
  if (!fits(matrix) || !matrix.every(fits)) return undefined;
  const named = matrix.map((row, index) => [columns[index], ...row]);
  return { columns: ["", ...columns], rows: named, width, keys: ["columns", "matrix"] };
}

export function tableView({ columns, types, rows }, cell) {
  const cellsOf = (row) => (Array.isArray(row) ? row : columns.map((name) => row.get(name)));
  const sample = rows.slice(0, ROWS_AT_ONCE).map(cellsOf);
  const align = (index) => (sample.some((row) => row[index] instanceof Numeral) ? ".number" : "");
  const aligns = (columns ?? sample[0]).map((_, index) => align(index));
  const heading = (name, index) =>
    h(`th${aligns[index]}`, { scope: "col" }, name, types && h("small", types[index]));
  const head = columns && h("thead", h("tr", columns.map(heading)));
  const draw = (row) =>
    h(
      "tr",
      cellsOf(row).map((value, index) => h(`td${aligns[index]}`, value !== undefined && cell(value))),
    );
  const body = h("tbody");
  const more = paged(body, rows, ROWS_AT_ONCE, "row", draw);
  const asText = (separator) => delimited([...(columns ? [columns] : []), ...rows.map(cellsOf)], separator);
  // The mark at the start makes Excel read the file as UTF-8.
  const save = download("Download CSV", "table.csv", () => `\ufeff${asText(",")}`);
  return h(
    "div",
    h("div.table", { tabindex: 0, role: "group", "aria-label": "Table" }, h("table", head, body)),
    more,
    h(
      "p.row",
      copyButton("Copy table", () => asText("\t"), ".small"),
      save,
    ),
  );
}

/** Every row, with exact numbers. A text that a spreadsheet would take for a formula gets an apostrophe. */
function delimited(rows, separator) {
  function field(value) {
    if (value == null) return "";
    const text = isText(value) ? value.replace(/^(?=[\t\r]|\s*[=+\-@])/, "'") : stringify(value);
    return /["\r\n\t,;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  }
  return rows.map((row) => `${row.map(field).join(separator)}\r\n`).join("");
}
