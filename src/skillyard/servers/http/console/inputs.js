// The controls for single values. Each gives `{node, read, write}`.
// `read` gives JSON text, or nothing if it is empty. `write` takes what `parseExactly` gives.

import { h } from "./dom.js";
import { stringify, tokens } from "./json.js";
import { isSecret } from "./secrets.js";

const LONG_TEXT = /(^|_)(body|code|content|html|markdown|prompt|script|sql|stdin|template|text)$/;

export class InputError extends Error {
  constructor(node, message) {
    super(message);
    this.node = node;
  }
}

const shown = (value) => (typeof value === "string" && value ? value : JSON.stringify(value));
const plain = (schema) => ({
  placeholder: schema.default == null ? null : shown(schema.default),
  spellcheck: "false",
  autocapitalize: "off",
  autocomplete: "off",
});

const writing = (node, asText) => (value) => (node.value = asText(value));

export function choice(schema, values, required) {
  const fallback = schema.default == null ? "Not set" : `Default: ${shown(schema.default)}`;
  const options = values.map((value) => h("option", { value: JSON.stringify(value) }, shown(value)));
  const node = h("select", h("option", { value: "" }, required ? "Choose…" : fallback), options);
  return { node, read: () => node.value || undefined, write: writing(node, stringify) };
}

export function choices(values) {
  const boxes = values.map((value) => h("input", { type: "checkbox", value: JSON.stringify(value) }));
  const node = h(
    "div.row",
    boxes.map((box, index) => h("label.check", box, shown(values[index]))),
  );
  const chosen = () => boxes.filter((box) => box.checked).map((box) => box.value);
  function write(given) {
    const wanted = [given].flat().map(stringify);
    for (const box of boxes) box.checked = wanted.includes(box.value);
  }
  return { node, read: () => (chosen().length ? `[${chosen()}]` : undefined), write };
}

export function flag(schema, required) {
  const node = h("input", { type: "checkbox", checked: schema.default === true });
  let isStated = required;
  return {
    node,
    read: () => (isStated || node.checked !== schema.default ? String(node.checked) : undefined),
    write: (value) => ([node.checked, isStated] = [value === true, true]),
  };
}

export function number(schema) {
  // Not type=number, which drops what it cannot read, and changes under the mouse wheel.
  const node = h("input", { type: "text", ...plain(schema) });
  const read = () => (node.value.trim() ? numeral(node, node.value.trim(), schema) : undefined);
  return { node, read, write: writing(node, stringify) };
}

export function numbers(schema, items) {
  const node = h("textarea", { rows: 2, ...plain(schema), placeholder: "1, 2, 3" });
  function read() {
    const typed = node.value.trim();
    const text = typed.replace(/^\[([^]*)\]$/, "$1");
    const mixesSeparators = /\d,\d/.test(text) && /\d,?\s+[-\d]|;/.test(text);
    if (text === typed && (mixesSeparators || /\d,\d{3}\b/.test(text))) {
      throw new InputError(
        node,
        "A comma here may be part of a number. Write 1000 or 1.5, with “, ” between numbers.",
      );
    }
    if (/(?<![\d.eE])\d{1,3}[^\S\r\n\t]\d{3}(?!\d)/.test(text))
      throw new InputError(
        node,
        "A space here may be part of a number. Write 1200, with “, ” between numbers.",
      );
    const one = (word) => (word === "null" && items.nullable ? word : numeral(node, word, items));
    return typed
      ? `[${text
          .split(/[\s,;]+/)
          .filter(Boolean)
          .map(one)}]`
      : undefined;
  }
  return { node, read, write: writing(node, (value) => [value].flat().map(stringify).join(", ")) };
}

/** A list of numbers and short texts, such as pages: as JSON, or with commas between the items. */
export function words(schema) {
  const control = json(schema, false);
  const node = Object.assign(control.node, { rows: 1, className: "", placeholder: "1, 2, 5-9" });
  node.addEventListener("keydown", runOnEnter);
  function read() {
    if (/^\s*(\[|$)/.test(node.value)) return control.read();
    const items = node.value.split(/[,\n]/).map((item) => item.trim());
    const one = (item) => (/^-?(0|[1-9]\d*)(\.\d+)?$/.test(item) ? item : JSON.stringify(item));
    return `[${items.filter(Boolean).map(one)}]`;
  }
  return { ...control, read };
}

function numeral(node, text, schema) {
  const [, sign, whole, fraction, exponent = ""] =
    text.match(/^([-+−]?)(\d*)(?:\.(\d*))?(e[-+]?\d+)?$/i) ?? [];
  if (!whole && !fraction) throw new InputError(node, `“${text}” is not a number. Write it as 1250 or 0.5.`);
  const written = `${sign && sign !== "+" ? "-" : ""}${BigInt(whole)}${fraction ? `.${fraction}` : ""}${exponent}`;
  if (schema.type === "integer" && Number(written) % 1)
    throw new InputError(node, `${text} is not a whole number.`);
  return written;
}

export function text(schema, name) {
  let node;
  if (isSecret(schema, name)) node = h("input", { type: "password", autocomplete: "off" });
  else if (schema["x-path"] || schema.format) node = h("input", { type: "text", ...plain(schema) });
  else if (LONG_TEXT.test(name) || schema.contentMediaType)
    node = h("textarea.long", { rows: 4, ...plain(schema) });
  else node = h("textarea", { rows: 1, ...plain(schema), onkeydown: runOnEnter }); // An input drops pasted line ends.
  const write = writing(node, (value) => (typeof value === "string" ? value : ""));
  return { node, read: () => (node.value ? JSON.stringify(node.value) : undefined), write };
}

function runOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

/** Where `takesText`, what is not JSON and does not start like it is sent as text. */
export function json(schema, takesText) {
  const example = takesText
    ? "Text or JSON"
    : schema.type === "array"
      ? "JSON, as in [1, 2]"
      : 'JSON, as in {"a": 1}';
  const node = h("textarea.long", {
    rows: 2,
    ...plain(schema),
    placeholder: plain(schema).placeholder ?? example,
  });
  function read() {
    const typed = node.value.trim();
    if (!typed) return undefined;
    try {
      JSON.parse(typed);
    } catch (error) {
      if (takesText && !/^["[{]/.test(typed)) return JSON.stringify(node.value);
      throw new InputError(node, `This is not valid JSON: ${error.message}.`);
    }
    return [...tokens(typed)].join("");
  }
  return { node, read, write: writing(node, stringify) };
}
