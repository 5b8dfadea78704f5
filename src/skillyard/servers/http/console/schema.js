// Reduces a JSON Schema to what a form needs. The server's validator has the last word.

const MAX_DEPTH = 12;

/** One flat schema, with `nullable`, and with `options` where it is a union of several. */
export function simplify(schema, root, depth = 0) {
  if (typeof schema !== "object" || schema === null || depth > MAX_DEPTH) return {};
  const inner = (each) => simplify(each, root, depth + 1);
  const { $ref, allOf = [], anyOf, oneOf, ...own } = schema;
  if ("const" in own) own.enum = [own.const];
  const parts = [...($ref ? [target($ref, root)] : []), ...allOf].map(inner);
  let union = anyOf ?? oneOf;
  if (Array.isArray(own.type)) {
    union = own.type.map((type) => ({ ...own, type }));
    delete own.type;
  }
  if (union) {
    const all = union.map(inner).flatMap((option) => option.options ?? [option]);
    const options = all.filter((option) => option.type !== "null");
    parts.push({ nullable: options.length < all.length });
    if (options.length === 1) parts.push(options[0]);
    else if (options.length && options.every((option) => option.enum)) {
      parts.push({ enum: [...new Set(options.flatMap((option) => option.enum))] });
    } else if (!own.type && !own.properties) parts.push({ options });
  }
  return [...parts, own].reduce(merge, {});
}

function merge(first, second) {
  const merged = { ...first, ...second, required: [...(first.required ?? []), ...(second.required ?? [])] };
  if (first.properties && second.properties)
    merged.properties = { ...first.properties, ...second.properties };
  return merged;
}

function target(reference, root) {
  if (!/^#(\/|$)/.test(reference)) return {};
  const steps = reference.split("/").slice(1);
  return steps.reduce((node, step) => node?.[step.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}

export function typeWords(schema) {
  const path = schema["x-path"];
  if (path) return { input: "path to read", in_place: "path to change" }[path] ?? "path to write";
  if (schema.options) return [...new Set(schema.options.map(typeWords))].join(" or ");
  return schema.enum
    ? ""
    : (schema.format ?? { array: "list", string: "text" }[schema.type] ?? schema.type ?? "any");
}

export function bounds(schema) {
  const signs = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };
  return Object.keys(signs)
    .filter((key) => key in schema)
    .map((key) => `${signs[key]} ${JSON.stringify(schema[key])}`);
}
