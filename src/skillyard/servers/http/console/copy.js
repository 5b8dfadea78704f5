// Shows a call as curl, Python or CLI, and puts it on the clipboard.

import { base } from "./api.js";
import { h } from "./dom.js";
import { cli, curl, python } from "./snippets.js";
import { button, code, dialog, tabs } from "./widgets.js";

const CLI_NOTE =
  "It runs the skill itself, on the server's machine. Add the server's --config, if it has one.";

export function copyDialog(call) {
  const note = call.needsToken
    ? "It reads your token from the variable SKILLYARD_TOKEN."
    : "It calls this server.";
  const panel = (write, text) => () => snippet(write({ base, ...call }), text);
  const panels = { curl: panel(curl, note), Python: panel(python, note), CLI: panel(cli, CLI_NOTE) };
  dialog("Copy this call", tabs("Language", panels), "Close");
}

function snippet(text, note) {
  const [block, status] = [code(text, "Snippet"), h("span.muted", { role: "status" })];
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      status.textContent = "Copied";
    } catch {
      // Over plain HTTP, only a page on localhost has the clipboard.
      getSelection().selectAllChildren(block);
      status.textContent = document.execCommand("copy") ? "Copied" : "Selected. Press Ctrl+C.";
    }
  }
  return h("div.stack", block, h("p.muted", note), h("div.row", button("Copy", copy, ".primary"), status));
}
