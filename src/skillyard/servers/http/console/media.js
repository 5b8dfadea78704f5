// Charts and other files in an output. An SVG is only ever an <img>, where it can run and load nothing.

import { get } from "./api.js";
import { h } from "./dom.js";
import { download, fold } from "./widgets.js";

const MAX_PICTURES = 10;
const SVG = "image/svg+xml";
const IMAGES = new Map([
  ["image/png", "png"],
  ["image/jpeg", "jpg"],
  ["image/gif", "gif"],
  ["image/webp", "webp"],
  [SVG, "svg"],
]);
const SUFFIXES = new Map([...IMAGES, ["application/pdf", "pdf"], ["text/html", "html"], ["text/csv", "csv"]]);

/** `{"mime_type", "data"}`, with the data in base64. */
export function fileIn(value) {
  const [type, data] = value instanceof Map ? [value.get("mime_type"), value.get("data")] : [];
  if (typeof type !== "string" || typeof data !== "string") return undefined;
  try {
    return { type, data, binary: atob(data), keys: ["data"] };
  } catch {
    return undefined;
  }
}

export function fileView({ type, data, binary }, textView) {
  const bytes = () => Uint8Array.from(binary, (character) => character.charCodeAt(0));
  const suffix = SUFFIXES.get(type) ?? "bin";
  const save = h("div", download(`Download ${suffix.toUpperCase()}`, `output.${suffix}`, bytes));
  if (IMAGES.has(type)) return h("div.stack", image(`data:${type};base64,${data}`), save);
  if (!type.startsWith("text/")) return save;
  const text = new TextDecoder().decode(bytes());
  // A page is never rendered. A chart's page is one drawing, which is shown alone.
  const [start, end] = [text.indexOf("<svg"), text.lastIndexOf("</svg>")];
  if (type !== "text/html" || start < 0 || end < start) return h("div.stack", textView(text), save);
  return h(
    "div.stack",
    svgView(`${text.slice(start, end)}</svg>`),
    fold("Source", () => textView(text)),
    save,
  );
}

/** The pictures among the files that a call wrote. One that cannot be had is left as the path in its output. */
export function writtenPictures(paths) {
  const pictures = (Array.isArray(paths) ? paths : []).filter((path) => /\.(png|svg)$/i.test(path));
  return pictures.slice(0, MAX_PICTURES).map((path) => {
    const node = h("div");
    get(`v1/picture?${new URLSearchParams({ path })}`).then(
      (file) => node.append(fileView(fileIn(new Map(Object.entries(file))))),
      () => node.remove(),
    );
    return node;
  });
}

export const svgView = (source) => image(`data:${SVG},${encodeURIComponent(source.toWellFormed())}`);

function image(src) {
  const onerror = () =>
    node.replaceWith(h("p.muted", "The image cannot be drawn. The JSON tab has it as it came."));
  const node = h("img.chart", { src, alt: "The image that the skill returned", onerror });
  return node;
}
