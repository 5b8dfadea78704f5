// Signs in, lays out the page, and shows the view that the address names.

import { get, memory, session } from "./api.js";
import { callsView } from "./calls.js";
import { catalog } from "./catalog.js";
import { changesView } from "./changes.js";
import { fill, h } from "./dom.js";
import { filesView } from "./files.js";
import { count } from "./format.js";
import { jobsView } from "./jobs.js";
import { questionsNode } from "./questions.js";
import { adopt, keepCurrent, server } from "./server.js";
import { signIn } from "./signin.js";
import { skillView } from "./skill.js";
import { button, empty, load, notice } from "./widgets.js";

// By the word in the address: the page's title, and what draws it.
const PAGES = new Map([
  ["files", ["Files", filesView]],
  ["changes", ["Changes", changesView]],
  ["jobs", ["Jobs", jobsView]],
  ["calls", ["Recent calls", () => callsView()]],
]);

function signOut() {
  memory.clear();
  location.reload();
}

function homeView() {
  const total = Object.values(server.overview.categories).reduce((sum, each) => sum + each, 0);
  return total
    ? empty(count(total, "skill"), "Choose one to see what it may touch, and to run it.")
    : empty("No skills yet", "Start the server with --skills DIR, or ask for a skill's permissions.");
}

function header(links) {
  const { user_id, name, needs_token } = server.overview;
  const logo = h("img", { src: "icon.svg", alt: "Skillyard", width: 24, height: 24 });
  return h(
    "header",
    h("span.brand", logo, h("span", "Skillyard")),
    h("nav", { "aria-label": "Pages" }, [...links.values()]),
    h("span.user.muted", [user_id, name !== "skillyard" && name].filter(Boolean).join(" on ")),
    needs_token && button("Sign out", signOut, ".small"),
  );
}

function layOut() {
  const list = catalog();
  const main = h("main", { tabindex: -1 });
  const trouble = h("div");
  const links = new Map([["", h("a", { href: "#/" }, "Skills")]]);
  for (const [page, [title]] of PAGES)
    if (page !== "files" || server.overview.workspace) links.set(page, h("a", { href: `#/${page}` }, title));
  const skip = button("Skip to the content", () => main.focus(), ".skip");
  const app = h("div.app", skip, header(links), h("div.banners", trouble, questionsNode), list.node, main);

  function route(event) {
    const [, page, written = ""] = location.hash.split("/");
    const named = new URLSearchParams(`name=${written}`).get("name");
    const name = page === "skills" && named;
    const [title, draw] = PAGES.get(page) ?? [];
    app.dataset.view = name ? "skill" : draw ? "page" : "list";
    for (const [key, link] of links) link.ariaCurrent = key === (draw ? page : "") ? "page" : null;
    document.title = `${name || title || "Skills"} · Skillyard`;
    list.mark(name || null);
    const view = h("div.view");
    fill(main, view);
    if (name) load(view, () => skillView(name));
    else fill(view, draw ? [h("h1", title), draw(named)] : homeView());
    main.scrollTop = 0;
    if (event && app.dataset.view !== "list") main.focus({ preventScroll: true });
  }

  // What was typed is kept, but only for the same user.
  async function signInAgain() {
    if (app.hidden) return;
    app.hidden = true;
    memory.remove("token");
    adopt(await signIn("The server no longer accepts your token. It may have restarted with a new one."));
    app.hidden = false;
  }

  addEventListener("hashchange", route);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.closest("input, textarea, select, dialog") || app.hidden) return;
    event.preventDefault();
    if (!list.node.offsetParent) {
      history.pushState(null, "", "#/");
      route();
    }
    list.focus();
  });
  session.addEventListener("refused", signInAgain);
  // A skill's page follows by itself, so that nothing is lost while someone types.
  server.addEventListener("change", () => {
    if (app.dataset.view === "list" || location.hash === "#/calls") route();
  });
  server.addEventListener("trouble", () => {
    const gone = server.trouble === "unreachable" && [
      "The server does not answer",
      "The page goes on trying.",
    ];
    const again = server.trouble === "token" && [
      "The server has a new token",
      "What you have typed is kept.",
      button("Sign in again", signInAgain),
    ];
    fill(trouble, server.trouble && notice("warn", ...(gone || again)));
  });
  route();
  keepCurrent();
  return app;
}

// The browser can bring back a whole page, as it was before its user signed out in a later one.
let tokenWhenLeft;
addEventListener("pagehide", () => {
  tokenWhenLeft = memory.get("token");
  document.body.hidden = true;
});
addEventListener("pageshow", (event) => {
  if (event.persisted && tokenWhenLeft !== memory.get("token")) location.reload();
  else document.body.hidden = false;
});
// A file that is dropped beside a field would otherwise replace the page.
for (const type of ["dragover", "drop"])
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
// A reload keeps the forms and follows the running calls. A new visit starts afresh.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") memory.clear("page ");

load(document.body, async () => {
  adopt(
    await get("v1/overview").catch((error) => {
      if (error.status !== 401) throw error;
      fill(document.body);
      return signIn();
    }),
  );
  return layOut();
});
