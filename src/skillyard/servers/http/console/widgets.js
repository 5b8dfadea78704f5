// The parts that every view uses.

import { fill, h, newId } from "./dom.js";
import { count } from "./format.js";

export const button = (label, onclick, kind = "", attributes = {}) =>
  h(`button${kind}`, { type: "button", onclick, ...attributes }, label);
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const loading = (text = "Loading…") => h("p.state", { role: "status" }, h("span.spinner"), text);
export const empty = (title, text) => h("div.state.empty", h("strong", title), h("span", text));
export const skillHref = (name) => `#/skills/${encodeURIComponent(name)}`;
export const code = (text, label) => h("pre", { tabindex: 0, role: "group", "aria-label": label }, text);

export function problem({ code, message }, retry) {
  const again = retry && button("Try again", retry);
  return h("div.notice.bad", { role: "alert" }, code && h("strong", code), h("p", message), again);
}

/** A message that does not interrupt, unlike a `problem`. */
export const notice = (tone, title, text, action) =>
  h(`div.notice.${tone}`, { role: "note" }, h("strong", title), h("p", text), action);

/** Fills `node` with what `make` gives, with a spinner meanwhile and a way to retry. */
export async function load(node, make) {
  fill(node, loading());
  try {
    fill(node, await make());
  } catch (error) {
    fill(
      node,
      problem(error, () => load(node, make)),
    );
  }
}

/** A `details` whose content is made when it is first opened. */
export function fold(title, make) {
  const node = h("details", h("summary", title));
  node.addEventListener("toggle", () => node.append(make()), { once: true });
  return node;
}

/** Appends `size` items to `parent`, and gives the control that appends more. */
export function paged(parent, items, size, noun, render) {
  let shown = 0;
  const label = h("span.muted");
  const more = button("Show more", show);
  const footer = h("p.row", label, more);
  function show() {
    parent.append(...items.slice(shown, (shown += size)).map(render));
    label.textContent = `${Math.min(shown, items.length).toLocaleString("en")} of ${count(items.length, noun)}`;
    more.hidden = shown >= items.length;
  }
  show();
  return items.length > size && footer;
}

/** `panels` maps each title to a function that makes its content, which is kept unless it is in `fresh`. */
export function tabs(label, panels, fresh = []) {
  const entries = Object.entries(panels).filter(([, make]) => make);
  const bodies = entries.map(() => h("div", { role: "tabpanel", id: newId() }));
  const heads = entries.map(([title], index) => {
    bodies[index].setAttribute("aria-label", title);
    return button(title, () => select(index), "", { role: "tab", "aria-controls": bodies[index].id });
  });
  function select(chosen) {
    heads.forEach((head, index) => {
      head.setAttribute("aria-selected", index === chosen);
      head.tabIndex = index === chosen ? 0 : -1;
      bodies[index].hidden = index !== chosen;
    });
    const [title, make] = entries[chosen];
    if (!bodies[chosen].firstChild || fresh.includes(title)) fill(bodies[chosen], make());
  }
  function onkeydown(event) {
    const at = heads.indexOf(event.target);
    const step = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    heads.at(step % heads.length).focus();
    heads.at(step % heads.length).click();
  }
  select(0);
  return h("div.tabs", h("div", { role: "tablist", "aria-label": label, onkeydown }, heads), bodies);
}

/** Resolves to the label of the button that closed it, or to "" after Escape or Back. */
export function dialog(title, body, ...choices) {
  const buttons = choices.map((label, index) =>
    button(label, () => node.close(label), index ? ".primary" : "", { autofocus: !index }),
  );
  const node = h("dialog", { "aria-label": title }, h("h2", title), body, h("div.row.end", buttons));
  document.body.append(node);
  node.showModal();
  const onBack = () => node.close("");
  addEventListener("popstate", onBack);
  return new Promise((resolve) => {
    node.addEventListener("close", () => {
      removeEventListener("popstate", onBack);
      node.remove();
      resolve(node.returnValue);
    });
  });
}

export function save(name, content) {
  // Not under its own type, so that no browser opens a page or an SVG with this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const download = (label, name, content) => button(label, () => save(name, content()), ".small");

/** A button that puts `content()` on the clipboard, and the place where it says so. */
export function copyButton(label, content, kind) {
  const status = h("span.muted", { "aria-live": "polite" });
  async function copy() {
    try {
      await navigator.clipboard.writeText(content());
      status.textContent = "Copied";
    } catch {
      // Over plain HTTP, only a page on localhost has the clipboard.
      const holder = h("textarea.offscreen", content());
      status.after(holder);
      holder.select();
      status.textContent = document.execCommand("copy") ? "Copied" : "The browser does not allow copying.";
      holder.remove();
    }
  }
  return [button(label, copy, kind), status];
}
