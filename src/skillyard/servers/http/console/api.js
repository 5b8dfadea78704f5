// Every request. The token goes only into the Authorization header, and is kept only for this tab.

import { parse } from "./json.js";

export const base = new URL("..", import.meta.url).href;
const KEY_PREFIX = `skillyard ${base} `;

/** What this tab remembers until it closes or its user signs out. */
export const memory = {
  get: (key) => sessionStorage.getItem(KEY_PREFIX + key),
  remove: (key) => sessionStorage.removeItem(KEY_PREFIX + key),
  set(key, text) {
    try {
      sessionStorage.setItem(KEY_PREFIX + key, text);
    } catch {
      memory.remove(key); // It does not fit, and an older version must not pass for it.
    }
  },
  clear(start = "") {
    for (const key of Object.keys(sessionStorage))
      if (key.startsWith(KEY_PREFIX + start)) sessionStorage.removeItem(key);
  },
};

/** Sends `refused` when the server no longer takes the token. */
export const session = new EventTarget();

const failure = (message, more) => Object.assign(new Error(message), more);

/** With `token`, the request only tries that one, and a refusal does not end the session. */
export async function request(path, { token, ...options } = {}) {
  const kept = memory.get("token");
  // A server without tokens wants the header all the same, as a sign that no link or form sent the request.
  const headers = { Authorization: `Bearer ${token ?? kept ?? "none"}`, ...options.headers };
  let response;
  try {
    response = await fetch(base + path, { ...options, headers });
  } catch (error) {
    throw options.signal?.aborted
      ? error
      : failure("The server cannot be reached. Check that it is running.", { isUnreachable: true });
  }
  if (response.ok) return response;
  // The answer to a request from before the user signed in again says nothing of the new token.
  if (response.status === 401 && !token && kept === memory.get("token"))
    session.dispatchEvent(new Event("refused"));
  const { error } = await response.json().catch(() => ({}));
  const message = error?.message ?? `The server answered with status ${response.status}.`;
  const isUnreachable = !error && response.status >= 502; // A proxy has answered for it.
  throw failure(message, { code: error?.code, status: response.status, isUnreachable });
}

export async function get(path, options) {
  return parse(await (await request(path, options)).text());
}

export const send = (method, path, body, headers) => get(path, { method, body, headers });

/** Calls a listener for each event, and gives the result's JSON text, or nothing if the connection breaks. */
export async function stream(name, body, confirmed, signal, listeners) {
  const headers = { "Content-Type": "application/json", "Skillyard-Job": "yes" };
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
    if (done) return result;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event: ")) event = line.slice(7);
      else if (line.startsWith("data: ") && event === "result") result = line.slice(6);
      else if (line.startsWith("data: ")) listeners[event]?.(parse(line.slice(6)));
    }
  }
}
