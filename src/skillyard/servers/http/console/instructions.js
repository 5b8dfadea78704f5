// A skill's instructions, drawn from the server's tree of their Markdown. Nothing in them runs or loads.

import { h } from "./dom.js";
import { code, skillHref } from "./widgets.js";

const PLAIN_TAGS = new Set("p ul li blockquote hr br em strong s table thead tbody tr th td".split(" "));

export function instructionsView({ instructions_tree, scripts }) {
  const paths = Object.keys(scripts);
  const scriptIn = (text) => paths.find((path) => text.split(/[\s"'`]+/).some((word) => names(word, path)));
  const linked = (path, ...content) => h("a", { href: skillHref(scripts[path]) }, content);

  function draw(node) {
    if (typeof node === "string") return node;
    const { tag, href, start } = node;
    const children = node.children.map(draw);
    if (tag === "pre") return code(children[0], "Example");
    if (tag === "code") {
      const script = scriptIn(children[0]);
      return script ? linked(script, h("code", children)) : h("code", children);
    }
    if (tag === "a") {
      if (scriptIn(href)) return linked(scriptIn(href), children);
      // The address is shown, since the text of a stranger's link can say anything.
      const address = children.length === 1 && children[0] === href ? "" : h("span.muted", ` (${href})`);
      if (!/^https?:\/\//i.test(href)) return [children, address];
      return [h("a", { href, target: "_blank", rel: "noopener noreferrer" }, children), address];
    }
    if (tag === "ol") return h("ol", { start }, children);
    if (/^h[1-6]$/.test(tag)) return h(`h${Math.min(Number(tag[1]) + 1, 6)}`, children);
    if (tag === "table") return h("div.table", { tabindex: 0 }, h("table", children));
    return PLAIN_TAGS.has(tag) ? h(tag, children) : children;
  }

  const listed = paths.map((path) => linked(path, h("code", path)));
  const bar = paths.length > 0 && h("p.row", h("span.muted", "Its scripts:"), listed);
  return h("div.stack", bar, h("article.card.prose", instructions_tree.map(draw)));
}

/** Instructions write a script's path from anywhere, as in `{baseDir}/scripts/fill.py`, or its name alone. */
const names = (word, path) =>
  `/${word}`.endsWith(`/${path}`) || (word.includes(".") && path.endsWith(`/${word}`));
