// Shows a call as curl, Python or CLI, and puts it on the clipboard.

import { base } from "./api.js";
import { h } from "./dom.js";
import { cli, curl, python } from "./snippets.js";
import { code, copyButton, dialog, tabs } from "./widgets.js";

const CLI_NOTE =
  "It runs the skill itself, on the server's machine, as the same user and with the same settings.";

export function copyDialog(call) {
  const note = call.needsToken
    ? "It reads your token from the variable SKILLYARD_TOKEN."
    : "It calls this server.";
  const panel = (write, text) => () => snippet(write({ base, ...call }), text);
  const panels = { curl: panel(curl, note), Python: panel(python, note), CLI: panel(cli, CLI_NOTE) };
  dialog("Copy this call", tabs("Language", panels), "Close");
}

function snippet(text, note) {
  const copy = copyButton("Copy", () => text, ".primary");
  return h("div.stack", code(text, "Snippet"), h("p.muted", note), h("div.row", copy));
}
