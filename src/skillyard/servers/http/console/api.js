// Every request. The token goes only into the Authorization header, and is kept only for this tab.

import { parse } from "./json.js";

export const base = new URL("..", import.meta.url).href;
const TOKEN_KEY = `skillyard token for ${base}`;

export const session = Object.assign(new EventTarget(), {
  // A server without tokens wants the header all the same, as a sign that no link or form sent the request.
  token: sessionStorage.getItem(TOKEN_KEY) ?? "none",
  keep: () => sessionStorage.setItem(TOKEN_KEY, session.token),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
});

const failure = (message, more) => Object.assign(new Error(message), more);

async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${session.token}`, ...options.headers };
  let response;
  try {
    response = await fetch(base + path, { ...options, headers });
  } catch (error) {
    throw options.signal?.aborted
      ? error
      : failure("The server cannot be reached. Check that it is running.");
  }
  if (response.ok) return response;
  if (response.status === 401) session.dispatchEvent(new Event("refused"));
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The server answered with status ${response.status}.`;
  throw failure(message, { code: error?.code, status: response.status });
}

export async function get(path, signal) {
  return parse(await (await request(path, { signal })).text());
}

/** Calls a listener for each event, and gives the result's JSON text. Aborting cancels the call. */
export async function stream(name, body, confirmed, signal, listeners) {
  const headers = { "Content-Type": "application/json" };
  if (confirmed.length) headers["Skillyard-Confirm"] = confirmed.map(encodeURIComponent).join(",");
  const response = await request(`v1/streams/${encodeURIComponent(name)}`, {
    method: "POST",
    headers,
    body,
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, event, result] = ["", "", null];
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) break;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event: ")) event = line.slice(7);
      else if (line.startsWith("data: ") && event === "result") result = line.slice(6);
      else if (line.startsWith("data: ")) listeners[event]?.(JSON.parse(line.slice(6)));
    }
  }
  if (result) return result;
  throw failure("The connection broke before the call ended. It may have done part of its work.");
}
