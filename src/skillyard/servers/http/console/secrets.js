// Keeps passwords among a call's arguments off the screen and out of the tab's memory.

import { Numeral } from "./json.js";
import { simplify } from "./schema.js";

const SECRET_NAME =
  /(^|[_-])(password|passwd|passphrase|secret|token|(api|access|secret|private)[_-]?key|authorization)$/i;
export const MASK = "••••••••";

export const isSecret = (schema, name) =>
  schema.format === "password" ||
  schema.writeOnly === true ||
  SECRET_NAME.test(name.replace(/(?<=[a-z])(?=[A-Z])/g, "_"));

/** What `parseExactly` gave, with each secret replaced by `mask`, or left out if there is none. */
export function withoutSecrets(value, root, mask, written = root) {
  const schema = simplify(written, root);
  if (Array.isArray(value)) return value.map((item) => withoutSecrets(item, root, mask, schema.items ?? {}));
  if (!(value instanceof Map)) return value;
  const kept = new Map();
  for (const [name, item] of value) {
    const described = [schema, ...(schema.options ?? [])].map((each) => each.properties?.[name]);
    const member = described.find(Boolean) ?? {};
    const isScalar = typeof item === "string" || item instanceof Numeral;
    if (!(isScalar && isSecret(simplify(member, root), name)))
      kept.set(name, withoutSecrets(item, root, mask, member));
    else if (mask) kept.set(name, mask);
  }
  return kept;
}
