// JSON without JavaScript's losses: it rounds 2**64, and sorts keys such as "2024" and "2023".

export class Numeral {
  constructor(text) {
    this.text = text;
  }
}

/** The strings, numbers, words and marks of valid JSON. */
export function* tokens(text) {
  const next = /["{}[\],:]|[^\s"{}[\],:]+/g;
  for (let found; (found = next.exec(text));) {
    let end = next.lastIndex;
    if (found[0] === '"') {
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      next.lastIndex = ++end;
    }
    yield text.slice(found.index, end);
  }
}

/** Valid JSON, with a Map for each object and a Numeral for each number. */
export function parseExactly(text) {
  const stream = tokens(text);
  function take() {
    const token = stream.next().value;
    return token === "," || token === ":" ? take() : token;
  }
  function value(token) {
    if (token !== "[" && token !== "{") return /^[-\d]/.test(token) ? new Numeral(token) : JSON.parse(token);
    const found = token === "[" ? [] : new Map();
    for (let inner; (inner = take()) !== "]" && inner !== "}";) {
      if (token === "[") found.push(value(inner));
      else found.set(JSON.parse(inner), value(take()));
    }
    return found;
  }
  return value(take());
}

/** The JSON text of what `parseExactly` gave. */
export function stringify(value) {
  if (value instanceof Numeral) return value.text;
  if (Array.isArray(value)) return `[${value.map(stringify)}]`;
  if (!(value instanceof Map)) return JSON.stringify(value);
  return `{${[...value].map((pair) => pair.map(stringify).join(":"))}}`;
}

/** As JSON.parse, but a huge integer, as in a schema's `enum`, is written out again as it came. */
export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );

/** Valid JSON on indented lines. `rewrite` may change each string, number and word. */
export function pretty(text, unit = "  ", rewrite = (token) => token) {
  let [written, depth, last] = ["", 0, ""];
  for (const token of tokens(text)) {
    const [closes, opened] = [token === "]" || token === "}", last === "[" || last === "{"];
    depth += opened - closes;
    if (opened !== closes || last === ",") written += `\n${unit.repeat(depth)}`;
    written += token === ":" ? ": " : rewrite(token);
    last = token;
  }
  return written;
}
