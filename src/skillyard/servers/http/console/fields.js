// Turns a schema into labelled fields, however deeply it nests.

import { fill, h, newId } from "./dom.js";
import * as inputs from "./inputs.js";
import { path } from "./paths.js";
import { bounds, simplify, typeWords } from "./schema.js";
import { button } from "./widgets.js";

const MAX_DEPTH = 8;
const OPEN_DEPTH = 2;
const MAX_CHECKBOXES = 16;
// Two lenient ways to read. A draft may lack required values. As typed, it also keeps what cannot be read yet.
export const [DRAFT, AS_TYPED] = ["draft", "as typed"];
const TYPED_KEY = "(as typed)";

export const hasMembers = (schema) => Object.keys(schema.properties ?? {}).length > 0;
export const focusIn = (node) => (node.querySelector("input, select, textarea, button") ?? node).focus();
const isNumber = (schema) => !schema.enum && ["number", "integer"].includes(schema.type);
const isWord = (schema) => ["number", "integer", "string"].includes(schema.type) && !schema["x-path"];

/** An object's fields, the required ones first. Those left empty are left out of what `read` gives. */
export function members(schema, root, depth = 0) {
  const isRequired = (name) => schema.required.includes(name);
  const names = Object.keys(schema.properties ?? {}).sort((a, b) => isRequired(b) - isRequired(a));
  const fields = names.map((name) =>
    field(name, simplify(schema.properties[name], root), isRequired(name), root, depth),
  );
  function read(leniency) {
    const values = fields.map((each) => each.read(leniency));
    return `{${names.flatMap((name, index) => (values[index] ? `${JSON.stringify(name)}:${values[index]}` : []))}}`;
  }
  return {
    node: h(
      "div.fields",
      fields.map((each) => each.node),
    ),
    read,
    write: (given) =>
      names.forEach((name, index) => given?.has?.(name) && fields[index].write(given.get(name))),
  };
}

function field(name, schema, required, root, depth) {
  const control = controlFor(name, schema, required, root, depth + 1);
  const [input, isGroup] = [control.node, control.node.tagName === "DIV"];
  const help = schema.description && h("p.help", { id: newId() }, schema.description);
  const kind = [typeWords(schema), ...bounds(schema)].filter(Boolean).join(", ");
  const label = h("label", { id: newId(), for: (input.id = newId()) }, name);
  const head = h("div.head", label, h("span.kind", kind), required && h("span.required", "required"));
  if (isGroup) Object.assign(input, { role: "group" }).setAttribute("aria-labelledby", label.id);
  else input.ariaRequired = String(required);
  if (help) input.setAttribute("aria-describedby", help.id);
  if (input.type === "checkbox") head.prepend(input);
  const isWide = isGroup || control.below || input.matches(".long");
  function write(value) {
    if (value instanceof Map && value.has(TYPED_KEY)) input.value = value.get(TYPED_KEY);
    else if (value !== null || !(required && schema.nullable)) control.write(value);
  }
  function read(leniency) {
    let value;
    try {
      value = control.read(leniency);
    } catch (error) {
      if (leniency !== AS_TYPED) throw error;
      return JSON.stringify({ [TYPED_KEY]: input.value });
    }
    if (value || !required) return value;
    if (schema.nullable || schema.type === "array") return schema.nullable ? "null" : "[]";
    if (!leniency) throw new inputs.InputError(input, `${name} needs a value.`);
  }
  return {
    node: h(
      isWide ? "div.field.wide" : "div.field",
      head,
      input.type !== "checkbox" && input,
      control.below,
      help,
    ),
    read,
    write,
  };
}

function controlFor(name, schema, required, root, depth) {
  if (schema.enum) return inputs.choice(schema, schema.enum, required);
  if (isNumber(schema)) return inputs.number(schema);
  if (schema.type === "string") return schema["x-path"] ? path(schema, name) : inputs.text(schema, name);
  if (schema.type === "boolean") {
    const hasTwoStates = required ? !schema.nullable : typeof schema.default === "boolean";
    return hasTwoStates ? inputs.flag(schema, required) : inputs.choice(schema, [true, false], required);
  }
  if (depth < MAX_DEPTH && hasMembers(schema)) {
    const make = () => members(schema, root, depth);
    // An optional or deep object is made on request, which also ends a schema that refers to itself.
    return required && !schema.nullable && depth <= OPEN_DEPTH
      ? make()
      : repeated(
          name,
          make,
          1,
          (values) => values[0],
          (value) => (value === null ? [] : [value]),
        );
  }
  if (depth < MAX_DEPTH && schema.options?.length && schema.options.every(hasMembers)) {
    return variants(name, schema.options, root, depth);
  }
  if (depth < MAX_DEPTH && schema.type === "array" && !schema.prefixItems) {
    const items = simplify(schema.items, root);
    if (items.enum?.length <= MAX_CHECKBOXES) return inputs.choices(items.enum);
    if (isNumber(items)) return inputs.numbers(schema, items);
    if (items.options?.every(isWord)) return inputs.words(schema);
    const make = (position) => field(`${name} ${position}`, items, true, root, depth);
    const isFreeForm =
      !items.enum && !items.options && !hasMembers(items) && !["string", "boolean"].includes(items.type);
    const [join, split] = [(values) => `[${values}]`, (value) => (Array.isArray(value) ? value : [])];
    if (!isFreeForm) return repeated(name, make, schema.maxItems ?? Infinity, join, split);
  }
  return inputs.json(
    schema,
    (schema.options ?? [schema]).some((option) => (option.type ?? "string") === "string"),
  );
}

/** `join` makes one JSON text of the items' texts, and `split` makes the items' values of one value. */
function repeated(name, make, most, join, split) {
  const [items, list] = [new Set(), h("div.items")];
  let made = 0;
  function append() {
    const item = make(++made);
    const row = h(
      "div.item",
      item.node,
      button("Remove", remove, ".small", { "aria-label": `Remove from ${name}` }),
    );
    function remove() {
      items.delete(item);
      row.remove();
      add.hidden = false;
      add.focus();
      list.dispatchEvent(new Event("change", { bubbles: true }));
    }
    items.add(item);
    list.append(row);
    add.hidden = items.size >= most;
    return item;
  }
  const add = button("+ Add", () => focusIn(append().node), ".small", { "aria-label": `Add to ${name}` });
  const read = (leniency) =>
    items.size ? join([...items].flatMap((item) => item.read(leniency) ?? [])) : undefined;
  const write = (value) => split(value).forEach((each) => append().write(each));
  return { node: h("div.repeated", list, add), read, write };
}

function variants(name, options, root, depth) {
  const titles = options.map((option) =>
    h("option", option.title ?? Object.keys(option.properties).join(", ")),
  );
  const select = h("select", { "aria-label": `Kind of ${name}` }, h("option", "Choose…"), titles);
  const body = h("div.item");
  let chosen;
  function choose() {
    chosen = select.selectedIndex ? members(options[select.selectedIndex - 1], root, depth) : undefined;
    fill(body, chosen?.node);
  }
  function write(value) {
    const fits = (option) => [...value].every(([key, item]) => allows(option.properties[key], item));
    const allows = (member, item) => member && (!("const" in member) || member.const === item);
    select.selectedIndex = value instanceof Map ? options.findIndex(fits) + 1 : 0;
    choose();
    chosen?.write(value);
  }
  select.addEventListener("change", choose);
  return { node: h("div.items", select, body), read: (leniency) => chosen?.read(leniency), write };
}
