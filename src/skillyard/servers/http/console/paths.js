// The control for a path: typed, picked from the workspace, or uploaded from the user's own computer.

import { fill, h } from "./dom.js";
import { fileChooser, pickPath, upload } from "./files.js";
import { InputError, text } from "./inputs.js";
import { server } from "./server.js";
import { button } from "./widgets.js";

const UPLOADS = "uploads";

export function path(schema, name) {
  const control = text(schema, name);
  const input = control.node;
  if (!["input", "in_place"].includes(schema["x-path"]) || !server.overview.workspace) return control;
  const state = h("span.muted", "or drop one on the field");
  let uploading = 0;

  function take(chosen) {
    if (!chosen) return;
    input.value = chosen;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  async function bring([file]) {
    if (!file) return;
    uploading++;
    fill(state, `Uploading ${file.name}…`);
    try {
      take(await upload(file, UPLOADS));
      fill(state, "Uploaded to your workspace");
    } catch (error) {
      fill(state, h("span.wrong", { role: "alert" }, error.message));
    } finally {
      uploading--;
    }
  }

  function read() {
    if (uploading) throw new InputError(input, "The file is still on its way. Run it once it has arrived.");
    return control.read();
  }

  const pick = button("Pick from the workspace…", async () => take(await pickPath()), ".small");
  const below = h("div.row", fileChooser("Choose a file…", `File for ${name}`, input, bring), pick, state);
  return { ...control, read, below };
}
