// Numbers as words.

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms >= 1000) return `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)} s`;
  return `${ms.toFixed(ms < 1 ? 2 : ms < 100 ? 1 : 0)} ms`;
}

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString()
    : date.toLocaleString();
}

export function bytes(size) {
  const step = Math.min(Math.floor(Math.log2(size || 1) / 10), 3);
  return step ? `${(size / 1024 ** step).toFixed(1)} ${["KB", "MB", "GB"][step - 1]}` : count(size, "byte");
}

/** A number's text without the last digits of a float, which are mostly noise. A whole number stays whole. */
export function readable(text) {
  const digits = text.replace(/e.*/i, "").replace(/\D/g, "").replace(/^0+/, "");
  const number = Number(text);
  if (!text.includes(".") || digits.length <= 12 || !Number.isFinite(number)) return text;
  return String(Number(Math.abs(number) < 1e6 ? number.toPrecision(10) : number.toFixed(4)));
}
