// A running call's progress and log.

import { h } from "./dom.js";
import { count } from "./format.js";
import { code } from "./widgets.js";

const KEPT_LOG_LENGTH = 100_000;
const REDRAW_MS = 100;

export function activity() {
  const [bar, note, clock] = [h("progress", { "aria-label": "Progress" }), h("span"), h("span.muted.number")];
  const lines = code("", "Log");
  const logNode = h("div.log", { hidden: true }, h("h3", "Log"), lines);
  const started = performance.now();
  let [text, drawn, isCut] = ["", "", false];

  function draw() {
    clock.textContent = `${((performance.now() - started) / 1000).toFixed(1)} s`;
    if (text === drawn) return;
    const follows = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 20;
    lines.textContent = (isCut ? "[Earlier lines are left out.]\n" : "") + (drawn = text);
    logNode.hidden = false;
    if (follows) lines.scrollTop = lines.scrollHeight;
  }

  function write(more) {
    isCut ||= text.length + more.length > KEPT_LOG_LENGTH;
    text = (text + more).slice(-KEPT_LOG_LENGTH);
  }

  function progress({ done, total, message }) {
    if (total > 0 && done !== null) Object.assign(bar, { max: total, value: done });
    else bar.removeAttribute("value");
    const amount = [done, total].filter((each) => each !== null).map((each) => each.toLocaleString("en"));
    note.textContent = [amount.join(" of "), message].filter(Boolean).join(" · ");
  }

  const timer = setInterval(draw, REDRAW_MS);
  return {
    progressNode: h("div", bar, h("div.row.title", note, clock)),
    logNode,
    listeners: {
      progress,
      log: (event) => write(event.text),
      dropped: ({ events }) => write(`\n[${count(events, "update")} left out]\n`),
    },
    /** For a job that is polled, which gives its last progress and the end of its log. */
    catchUp(last, logs) {
      if (last) progress(last);
      text = logs || text;
    },
    stop() {
      clearInterval(timer);
      draw();
    },
  };
}
