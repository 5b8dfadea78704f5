// What the server says of itself, kept current while the page is in view.

import { get, memory } from "./api.js";

const POLL_MS = 2000;

/** Sends `change` when its skills have changed or it has restarted, and `trouble` when `trouble` changes. */
export const server = Object.assign(new EventTarget(), { overview: null, trouble: "" });

function note(trouble) {
  if (trouble === server.trouble) return;
  server.trouble = trouble;
  server.dispatchEvent(new Event("trouble"));
}

export function adopt(overview) {
  const before = server.overview;
  server.overview = overview;
  note("");
  if (before && before.user_id !== overview.user_id) {
    memory.clear("page ");
    location.reload();
  } else if (before && JSON.stringify(before) !== JSON.stringify(overview)) {
    server.dispatchEvent(new Event("change"));
  }
}

export async function refresh() {
  const token = memory.get("token");
  try {
    adopt(await get("v1/overview", { token: token ?? "none" }));
  } catch (error) {
    if (token !== memory.get("token")) return;
    if (error.isUnreachable || error.status === 401) note(error.isUnreachable ? "unreachable" : "token");
  }
}

export async function keepCurrent() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    // A refused token is not sent over and over, since the server records each refusal.
    if (!document.hidden && server.trouble !== "token") await refresh();
  }
}
