// A skill's arguments, as fields or as JSON.

import { fill, h, newId } from "./dom.js";
import { focusIn, hasMembers, members } from "./fields.js";
import { InputError, json } from "./inputs.js";
import { pretty } from "./json.js";
import { simplify } from "./schema.js";

/** `read` gives JSON text. If something is wrong, it marks the field and gives nothing. */
export function argumentsForm(root) {
  const schema = simplify(root, root);
  const [fields, raw] = [members(schema, root), json({}, false)];
  const takesNothing = !hasMembers(schema) && (schema.additionalProperties ?? !schema.properties) === false;
  const asJson = h("input", { type: "checkbox", checked: !hasMembers(schema), onchange: switchMode });
  const node = h("div", { oninput: clearError });
  let wrong, note, lastCopied;
  Object.assign(raw.node, { ariaLabel: "Arguments as JSON", rows: 8 });

  function switchMode() {
    if (asJson.checked) {
      const draft = attempt(() => fields.read(true));
      asJson.checked = Boolean(draft);
      // Edits to the JSON last until the fields change.
      if (draft && draft !== lastCopied) raw.node.value = pretty((lastCopied = draft));
      if (!draft) return;
    }
    clearError();
    fill(node, asJson.checked ? raw.node : fields.node);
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

  fill(node, takesNothing ? h("p.muted", "It takes no arguments.") : asJson.checked ? raw.node : fields.node);
  return {
    node,
    mode: hasMembers(schema) && h("label.check", asJson, "Edit as JSON"),
    read: () => attempt(asJson.checked ? readJson : fields.read),
  };
}
