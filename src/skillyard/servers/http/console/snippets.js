// A call as a command or a program. None holds the token: they read SKILLYARD_TOKEN.

import { pretty, tokens } from "./json.js";

const MAX_ARGUMENT_LENGTH = 30_000; // Linux takes 128 KB in one argument, and a character has up to 4 bytes.
// What a terminal would act on, or would not show.
const HIDDEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const PYTHON_WORDS = new Map([
  ["true", "True"],
  ["false", "False"],
  ["null", "None"],
]);

const hex = (number, width) => number.toString(16).padStart(width, "0");
const quoted = (word) => (/^\w[\w@%+:,./=-]*$|^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const address = (base, name) => `${base}v1/skills/${encodeURIComponent(name)}`;
const confirmation = (names) => names.map(encodeURIComponent).join(",");

function shellJson(text) {
  const spaced = [...tokens(text)]
    .map((token) => (token === ":" || token === "," ? `${token} ` : token))
    .join("");
  return spaced.replace(HIDDEN, (found) =>
    found
      .split("")
      .map((unit) => `\\u${hex(unit.charCodeAt(0), 4)}`)
      .join(""),
  );
}

function command(lines, option, fromStdin, text) {
  const json = shellJson(text);
  const value = json.length > MAX_ARGUMENT_LENGTH ? `${fromStdin} <<'JSON'\n${json}\nJSON` : quoted(json);
  return [...lines, `${option} ${value}`].filter(Boolean).join(" \\\n  ");
}

export function curl({ base, name, text, confirmed, needsToken }) {
  const lines = [
    `curl ${quoted(address(base, name))}`,
    needsToken && '-H "Authorization: Bearer $SKILLYARD_TOKEN"',
    confirmed.length && `-H ${quoted(`Skillyard-Confirm: ${confirmation(confirmed)}`)}`,
    "-H 'Content-Type: application/json'",
  ];
  return command(lines, "--data-binary", "@-", text);
}

export function cli({ name, text, confirmed, options }) {
  const first = `skillyard run ${quoted(name)}${confirmed.length ? " --yes" : ""}`;
  return command([first, ...options.map((words) => words.map(quoted).join(" "))], "--params", "-", text);
}

function pythonLiteral(token) {
  if (token[0] !== '"') return PYTHON_WORDS.get(token) ?? token;
  // Written anew, since Python reads neither \/ nor a pair of surrogates as JSON does.
  return JSON.stringify(JSON.parse(token)).replace(HIDDEN, (found) => `\\U${hex(found.codePointAt(0), 8)}`);
}

export function python({ base, name, text, confirmed, needsToken }) {
  const headers = [
    needsToken && '"Authorization": "Bearer " + os.environ["SKILLYARD_TOKEN"]',
    confirmed.length && `"Skillyard-Confirm": "${confirmation(confirmed)}"`,
    '"Content-Type": "application/json"',
  ];
  return `import json${needsToken ? "\nimport os" : ""}
from urllib.error import HTTPError
from urllib.request import Request, urlopen

arguments = ${pretty(text, "    ", pythonLiteral)}
headers = {
${headers
  .filter(Boolean)
  .map((header) => `    ${header},`)
  .join("\n")}
}
url = ${JSON.stringify(address(base, name))}
request = Request(url, json.dumps(arguments).encode(), headers)
try:
    with urlopen(request) as response:
        print(json.load(response)["output"])
except HTTPError as error:
    raise SystemExit(error.read().decode())
`;
}
