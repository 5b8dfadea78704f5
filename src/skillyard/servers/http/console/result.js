// What a call answered: its output or its error, the files that it wrote, and what it changed.

import { changeView } from "./changes.js";
import { h } from "./dom.js";
import { writtenFiles } from "./files.js";
import { count } from "./format.js";
import { Numeral, parseExactly, pretty } from "./json.js";
import { writtenPictures } from "./media.js";
import { longText, valueView } from "./output.js";
import { download, fold, notice, problem, tabs } from "./widgets.js";

/** `answer` is the JSON text of the call's whole answer. */
export function resultView(name, answer) {
  const exact = parseExactly(answer);
  const [error, output, metadata] = ["error", "output", "metadata"].map((key) => exact.get(key));
  const files = metadata.get("files");
  const asOutput = () =>
    h("div.stack", cutNotice(output), writtenFiles(files), writtenPictures(files), valueView(output));
  const asJson = () =>
    h(
      "div.stack",
      longText(pretty(answer)),
      h(
        "div",
        download("Download", `${name}.json`, () => answer),
      ),
    );
  const changeId = metadata.get("change_id");
  return [
    error ? problem(Object.fromEntries(error)) : tabs("Result", { Output: asOutput, JSON: asJson }),
    /^\w+$/.test(changeId ?? "") && changeView(changeId),
    metadata.size > 0 && fold("Metadata", () => valueView(metadata)),
  ];
}

/** For an output that says `truncated`, as the built-in skills' do, which would be easy to miss below a table. */
function cutNotice(output) {
  if (!(output instanceof Map) || output.get("truncated") !== true) return false;
  const [rows, total, unlisted] = ["rows", "row_count", "not_listed"].map((key) => output.get(key));
  const facts = [...(unlisted instanceof Map ? unlisted : [])]
    .filter(([, number]) => number instanceof Numeral)
    .map(([list, number]) => `${Number(number.text).toLocaleString("en")} more ${list} are not listed.`);
  if (Array.isArray(rows)) {
    const all = Number(total?.text) > rows.length ? ` of ${Number(total.text).toLocaleString("en")}` : "";
    facts.push(`It holds only the first ${count(rows.length, "row")}${all}.`);
  }
  return notice("warn", "This result is cut", [...facts, "Raise the limit to get more."].join(" "));
}
