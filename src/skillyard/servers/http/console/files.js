// The caller's workspace: bringing files, choosing among them, and taking them away.

import { get, request, send } from "./api.js";
import { changeView } from "./changes.js";
import { fill, h } from "./dom.js";
import { bytes, moment } from "./format.js";
import { server } from "./server.js";
import { button, dialog, empty, load, loading, paged, problem, save } from "./widgets.js";

const MAX_NAME_TRIES = 100;

const address = (path) => `v1/files/${path.split("/").map(encodeURIComponent).join("/")}`;
const joined = (folder, name) => (folder ? `${folder}/${name}` : name);
const lastPart = (path) => path.split("/").at(-1);
const filesHref = (folder) => `#/files/${encodeURIComponent(folder)}`;

/** Gives the path that the file got. It replaces nothing: a taken name gets a number. */
export async function upload(file, folder) {
  const taken = await entriesOf(folder).catch(() => []);
  const names = new Set(taken.map((entry) => entry.name));
  const [, stem, suffix] = file.name.match(/^(.+?)((?:\.tar)?\.[^.]*|)$/s);
  for (let number = 1, tries = 0; ; number++) {
    const name = number === 1 ? file.name : `${stem} (${number})${suffix}`;
    if (names.has(name)) continue;
    try {
      return (await send("PUT", address(joined(folder, name)), file, { "If-None-Match": "*" })).path;
    } catch (error) {
      if (error.status !== 412 || ++tries >= MAX_NAME_TRIES) throw error;
    }
  }
}

/** A button that opens the system's file dialog. Files can also be dropped on `target`. */
export function fileChooser(label, name, target, onFiles, multiple = false) {
  function onchange() {
    onFiles([...input.files]);
    input.value = "";
  }
  const input = h("input", { type: "file", hidden: true, multiple, "aria-label": name, onchange });
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  target.addEventListener("dragover", (event) => target.classList.toggle("dropping", hasFiles(event)));
  target.addEventListener("dragleave", () => target.classList.remove("dropping"));
  target.addEventListener("drop", (event) => {
    target.classList.remove("dropping");
    if (hasFiles(event)) onFiles([...event.dataTransfer.files]);
  });
  return [button(label, () => input.click(), ".small"), input];
}

async function entriesOf(folder) {
  const entries = [];
  for (let offset = 0; offset !== null;) {
    const page = await get(`${address(folder)}?offset=${offset}`);
    entries.push(...page.entries);
    offset = page.next_offset;
  }
  return entries;
}

/** A button that saves a file under its own name. For a folder, it opens the page of files. */
function downloadButton(path, label, report) {
  async function onclick() {
    try {
      const response = await request(address(path));
      if (response.headers.has("Content-Disposition")) save(lastPart(path), await response.blob());
      else location.hash = filesHref(path);
    } catch (error) {
      fill(report, problem(error));
    }
  }
  return button(label, onclick, ".small.file", { "aria-label": `Download ${lastPart(path)}` });
}

/** Downloads of the files that a call wrote, as far as they lie in the workspace. */
export function writtenFiles(paths) {
  const top = `${server.overview.workspace}/`;
  const inside = (Array.isArray(paths) ? paths : []).filter((path) => path.startsWith?.(top));
  if (!server.overview.workspace || !inside.length) return false;
  const [row, report] = [h("div.row"), h("div")];
  const offer = (path) => downloadButton(path.slice(top.length), `Download ${lastPart(path)}`, report);
  return h("div", row, paged(row, inside, 10, "file", offer), report);
}

/** Draws a folder into `node`. `go` opens another folder, and `cells` gives an entry's name and actions. */
function drawFolder(node, folder, go, cells) {
  const steps = folder.split("/").filter(Boolean);
  const crumb = (name, depth) => [
    depth > 0 && "/",
    button(name, () => go(steps.slice(0, depth).join("/")), ".link"),
  ];
  return load(node, async () => {
    const [entries, body] = [await entriesOf(folder), h("tbody")];
    const more = paged(body, entries, 100, "item", (entry) => {
      const path = joined(folder, entry.name);
      const [name, actions] = cells(entry, path);
      return h(
        "tr",
        h("td", entry.kind === "folder" ? button(`${entry.name}/`, () => go(path), ".link") : name),
        h("td.number", entry.size !== null && bytes(entry.size)),
        h("td.number.muted.when", moment(entry.modified_at)),
        h("td", h("div.row.end", actions)),
      );
    });
    return [
      h("div.row", ["Workspace", ...steps].map(crumb)),
      entries.length ? [h("div.table.files", h("table", body)), more] : empty("No files here", ""),
    ];
  });
}

/** Resolves to the path that was picked, or to nothing. */
export async function pickPath() {
  const body = h("div.stack");
  let picked;
  function pick(path) {
    picked = path;
    body.closest("dialog").close();
  }
  const cells = (entry, path) => [
    button(entry.name, () => pick(path), ".link"),
    entry.kind === "folder" &&
      button("Pick", () => pick(path), ".small", { "aria-label": `Pick ${entry.name}` }),
  ];
  const go = (folder) => drawFolder(body, folder, go, cells);
  go("");
  await dialog("Pick from the workspace", body, "Close");
  return picked;
}

export function filesView(folder) {
  const [listing, report] = [h("div.stack"), h("div.stack")];
  const node = h("div.stack");
  const draw = () => drawFolder(listing, folder, (next) => (location.hash = filesHref(next)), cells);
  async function attempt(work) {
    try {
      fill(report, await work());
    } catch (error) {
      fill(report, problem(error));
    }
    draw();
  }
  async function uploadAll(files) {
    for (const file of files) {
      fill(report, loading(`Uploading ${file.name}…`));
      await upload(file, folder);
    }
  }
  // Nothing is asked first, since the deletion is shown with its Undo.
  const remove = async (path) => h("div.card", changeView((await send("DELETE", address(path))).change_id));
  const cells = (entry, path) => [
    entry.name,
    [
      entry.kind !== "folder" && downloadButton(path, "Download", report),
      button("Delete", () => attempt(() => remove(path)), ".small", { "aria-label": `Delete ${entry.name}` }),
    ],
  ];
  const chooser = fileChooser(
    "Upload…",
    "Files to upload",
    node,
    (files) => attempt(() => uploadAll(files)),
    true,
  );
  draw();
  const bar = h(
    "div.row",
    chooser,
    button("Refresh", draw, ".small"),
    h("span.muted", "You can drop files here."),
  );
  return fill(node, bar, report, listing);
}
