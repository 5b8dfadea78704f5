// The list of skills. The server searches and pages it, so its size does not matter here.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { server } from "./server.js";
import { button, dialog, empty, loading, notice, problem, skillHref } from "./widgets.js";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 150;

export function catalog() {
  const search = h("input", {
    type: "search",
    placeholder: "Search skills (press /)",
    "aria-label": "Search skills",
  });
  const category = h("select", { "aria-label": "Category" });
  const broken = h("div.stack");
  const [list, footer] = [h("ul"), h("div.foot")];
  const scroller = h("div.scroller", list, footer);
  let current, fetching, timer;

  function followServer() {
    const [{ categories, broken_packs }, chosen] = [server.overview, category.value];
    const options = Object.entries(categories).map(([name, size]) =>
      h("option", { value: name, selected: name === chosen }, `${name} (${size})`),
    );
    fill(category, h("option", { value: "" }, "All categories"), options);
    const reasons = Object.entries(broken_packs).map(([name, reason]) => notice("warn", name, reason));
    const explain = () => dialog("Packs that did not load", h("div.stack", reasons), "Close");
    fill(
      broken,
      reasons.length > 0 && button(`${count(reasons.length, "pack")} did not load`, explain, ".danger"),
    );
    show(0);
  }

  async function show(offset) {
    clearTimeout(timer);
    fetching?.abort();
    const { signal } = (fetching = new AbortController());
    const query = new URLSearchParams({ q: search.value, limit: PAGE_SIZE, offset });
    if (category.value) query.set("category", category.value);
    fill(footer, loading());
    try {
      const page = await get(`v1/skills?${query}`, { signal });
      if (!offset) fill(list);
      const items = page.skills.map(item);
      list.append(...items);
      mark(current);
      if (offset) items[0]?.firstChild.focus();
      else scroller.scrollTop = 0;
      const more = page.next_offset && button("Show more skills", () => show(page.next_offset));
      const isFiltered = search.value.trim() || category.value;
      const none = isFiltered
        ? empty("No skill matches", "Try other words.")
        : empty("No skills", "None is open to you.");
      fill(footer, list.firstChild ? more : none);
    } catch (error) {
      if (signal.aborted) return;
      if (!offset) fill(list);
      fill(
        footer,
        problem(error, () => show(offset)),
      );
    }
  }

  function item({ name, description }) {
    const dot = name.indexOf(".") + 1;
    const title = h("span.name", h("span.muted", name.slice(0, dot)), h("wbr"), name.slice(dot));
    return h("li", h("a", { href: skillHref(name) }, title, h("span.summary", description.slice(0, 200))));
  }

  function mark(name) {
    current = name;
    for (const link of list.querySelectorAll("a"))
      link.ariaCurrent = link.hash === skillHref(name ?? "") ? "page" : null;
  }

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const stops = [search, ...list.querySelectorAll("a"), ...footer.querySelectorAll("button")];
    if (!step || !stops.includes(event.target)) return;
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  }

  async function onsubmit(event) {
    event.preventDefault();
    await show(0);
    list.querySelector("a")?.click();
  }

  search.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(show, TYPING_PAUSE_MS, 0);
  });
  category.addEventListener("change", () => show(0));
  server.addEventListener("change", followServer);
  followServer();
  const form = h("form", { role: "search", onsubmit }, search, category, broken);
  return {
    node: h("nav.catalog", { "aria-label": "Skills", onkeydown }, form, scroller),
    mark,
    focus: () => search.select(),
  };
}
