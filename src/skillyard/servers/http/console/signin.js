// Asks for the token.

import { get, memory } from "./api.js";
import { fill, h } from "./dom.js";
import { problem } from "./widgets.js";

/** Resolves to the server's overview once a token has been accepted. */
export function signIn(reason) {
  const input = h("input", {
    type: "password",
    id: "token",
    required: true,
    autocomplete: "current-password",
  });
  const notice = h("div", reason && problem({ message: reason }));
  const form = h(
    "form.card",
    h("img", { src: "icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", "Sign in to Skillyard"),
    h(
      "p.muted",
      "Use your own token, the server's ",
      h("code", "SKILLYARD_TOKEN"),
      ", or the one that ",
      h("code", "skillyard serve"),
      " printed. It is kept until you close this tab.",
    ),
    h("div.field", h("label", { for: "token" }, "Token"), input),
    notice,
    h("button.primary", "Sign in"),
  );
  const page = h("main.signin", form);
  document.body.append(page);
  input.focus();
  return new Promise((resolve) => {
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      try {
        if (!/^[!-~]+$/.test(input.value.trim()))
          throw new Error("A token has no spaces or accents. Paste it again.");
        const token = input.value.trim();
        const overview = await get("v1/overview", { token });
        memory.set("token", token);
        resolve(overview);
        page.remove();
      } catch (error) {
        fill(
          notice,
          problem(error.status === 401 ? { message: "This server does not know that token." } : error),
        );
        input.select();
      }
    });
  });
}
