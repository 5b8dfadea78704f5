// A skill's arguments, as fields or as JSON. What is typed in one is carried over to the other.

import { fill, h, newId } from "./dom.js";
import { AS_TYPED, DRAFT, focusIn, hasMembers, members } from "./fields.js";
import { InputError, json } from "./inputs.js";
import { Numeral, parseExactly, pretty, stringify } from "./json.js";
import { simplify } from "./schema.js";
import { withoutSecrets } from "./secrets.js";

/**
 * `read` gives JSON text. If something is wrong, it marks the field and gives nothing.
 * `onEdit` gets a text, without passwords, from which a later form can start as `saved`.
 */
export function argumentsForm(root, saved, onEdit) {
  const schema = simplify(root, root);
  const raw = json({}, false);
  let fields = members(schema, root);
  const takesNothing = !hasMembers(schema) && (schema.additionalProperties ?? !schema.properties) === false;
  const asJson = h("input", { type: "checkbox", checked: !hasMembers(schema), onchange: switchMode });
  const node = h("div", { oninput: edited, onchange: edited });
  let wrong, note;
  Object.assign(raw.node, { ariaLabel: "Arguments as JSON", rows: 8 });

  function switchMode() {
    if (!attempt(asJson.checked ? copyToJson : copyToFields)) asJson.checked = !asJson.checked;
    else edited();
  }

  function copyToJson() {
    raw.node.value = pretty(fields.read(DRAFT));
    return fill(node, raw.node);
  }

  function copyToFields() {
    const given = parseExactly(readJson());
    const filled = members(schema, root);
    filled.write(given);
    // Nothing may change unseen, so the fields must give back all that the JSON says.
    const shown = parseExactly(filled.read(AS_TYPED));
    const lost = [...given.keys()].filter((key) => !isSame(given.get(key), shown.get(key)));
    if (lost.length)
      throw new InputError(raw.node, `The fields cannot show ${lost.join(", ")} as given. Go on in JSON.`);
    return fill(node, (fields = filled).node);
  }

  function edited() {
    clearError();
    const isJson = asJson.checked;
    const text = isJson ? raw.node.value : fields.read(AS_TYPED);
    onEdit(JSON.stringify({ isJson, text: isJson ? keptJson(text) : keptValues(text) }));
  }

  const keptValues = (text) => stringify(withoutSecrets(parseExactly(text), root));

  function keptJson(text) {
    try {
      const whole = stringify(parseExactly(JSON.parse(text) && text));
      return keptValues(text) === whole ? text : pretty(keptValues(text));
    } catch {
      // Half-written JSON cannot be sifted, so it is kept only if it cannot hold a password.
      return /pass|secret|token|key|auth|writeOnly/i.test(text + JSON.stringify(root)) ? "" : text;
    }
  }

  function clearError() {
    note?.remove();
    wrong?.removeAttribute("aria-invalid");
  }

  function attempt(read) {
    clearError();
    try {
      return read();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      wrong = error.node;
      wrong.after((note = h("p.wrong", { role: "alert", id: newId() }, error.message)));
      wrong.setAttribute("aria-invalid", "true");
      wrong.setAttribute("aria-errormessage", note.id);
      focusIn(wrong);
    }
  }

  function readJson() {
    const text = raw.read() ?? "{}";
    if (text[0] !== "{")
      throw new InputError(raw.node, 'The arguments are an object, as in {"key": "value"}.');
    return text;
  }

  if (saved) {
    const { isJson, text } = JSON.parse(saved);
    asJson.checked = isJson || !hasMembers(schema);
    if (isJson) raw.node.value = text;
    else fields.write(parseExactly(text));
  }
  fill(node, takesNothing ? h("p.muted", "It takes no arguments.") : asJson.checked ? raw.node : fields.node);
  return {
    node,
    mode: hasMembers(schema) && h("label.check", asJson, "Edit as JSON"),
    read: () => attempt(asJson.checked ? readJson : () => fields.read()),
  };
}

function isSame(first, second) {
  if (first instanceof Numeral) return second instanceof Numeral && first.text === second.text;
  if (Array.isArray(first))
    return second?.length === first.length && first.every((item, index) => isSame(item, second[index]));
  if (!(first instanceof Map)) return first === second;
  return second?.size === first.size && [...first].every(([key, item]) => isSame(item, second.get?.(key)));
}
