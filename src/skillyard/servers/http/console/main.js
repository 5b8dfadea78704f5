// Signs in, lays out the page, and shows the view that the address names.

import { get, session } from "./api.js";
import { callsView } from "./calls.js";
import { catalog } from "./catalog.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { signIn } from "./signin.js";
import { skillView } from "./skill.js";
import { button, empty, load } from "./widgets.js";

function signOut() {
  session.forget();
  location.reload();
}

function layOut(overview) {
  const total = Object.values(overview.categories).reduce((sum, each) => sum + each, 0);
  const list = catalog(overview.categories);
  const main = h("main", { tabindex: -1 });
  const links = {
    skills: h("a", { href: "#/" }, "Skills"),
    calls: h("a", { href: "#/calls" }, "Recent calls"),
  };
  const app = h(
    "div.app",
    button("Skip to the content", () => main.focus(), ".skip"),
    h(
      "header",
      h(
        "span.brand",
        h("img", { src: "icon.svg", alt: "Skillyard", width: 24, height: 24 }),
        h("span", "Skillyard"),
      ),
      h("nav", { "aria-label": "Pages" }, Object.values(links)),
      h(
        "span.user.muted",
        [overview.user_id, overview.name !== "skillyard" && overview.name].filter(Boolean).join(" on "),
      ),
      overview.needs_token && button("Sign out", signOut, ".small"),
    ),
    list.node,
    main,
  );

  function route(event) {
    const [, page, written] = location.hash.split("/");
    const name = page === "skills" && written ? new URLSearchParams(`name=${written}`).get("name") : null;
    app.dataset.view = name ? "skill" : page === "calls" ? "calls" : "list";
    links.skills.ariaCurrent = page === "calls" ? null : "page";
    links.calls.ariaCurrent = page === "calls" ? "page" : null;
    document.title = `${name ?? (page === "calls" ? "Recent calls" : "Skills")} · Skillyard`;
    list.mark(name);
    const view = h("div.view");
    fill(main, view);
    if (name) load(view, () => skillView(name, overview));
    else if (page === "calls") fill(view, h("h1", "Recent calls"), callsView());
    else if (total)
      fill(view, empty(count(total, "skill"), "Choose one to see what it may touch, and to run it."));
    else
      fill(
        view,
        empty("No skills yet", "Start the server with --skills DIR, or ask for a skill's permissions."),
      );
    main.scrollTop = 0;
    if (event && app.dataset.view !== "list") main.focus({ preventScroll: true });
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
  // A restarted server may have a new token. What was typed is kept, but only for the same user.
  session.addEventListener("refused", async () => {
    if (app.hidden) return;
    app.hidden = true;
    session.forget();
    const again = await signIn("The server no longer accepts your token.");
    if (again.user_id === overview.user_id) app.hidden = false;
    else location.reload();
  });
  route();
  return app;
}

load(document.body, async () => {
  const overview = await get("v1/overview").catch((error) => {
    if (error.status !== 401) throw error;
    fill(document.body);
    return signIn();
  });
  return layOut(overview);
});
