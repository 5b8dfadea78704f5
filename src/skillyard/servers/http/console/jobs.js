// The caller's jobs: calls that go on without a page or a request.

import { get, request, send } from "./api.js";
import { fill, h } from "./dom.js";
import { moment } from "./format.js";
import { parse, parseExactly, stringify } from "./json.js";
import { resultView } from "./result.js";
import { badge, button, code, empty, fold, load, paged, problem, skillHref } from "./widgets.js";

const POLL_MS = 700;
const TONES = { running: "plain", succeeded: "good", cancelled: "warn" };

export const cancelJob = (id) => send("DELETE", `v1/jobs/${id}`);

/** The job, with its result as JSON text in `answer`, so that no number in it is rounded. */
async function jobOf(id, signal) {
  const text = await (await request(`v1/jobs/${id}`, { signal })).text();
  const job = parse(text);
  return { ...job, answer: job.result && stringify(parseExactly(text).get("result")) };
}

/** Tells `onNews` of the job until it has ended, and then gives it. A server that is away is waited for. */
export async function follow(id, signal, onNews) {
  for (;;) {
    try {
      const job = await jobOf(id, signal);
      onNews(job);
      if (job.status !== "running") return job;
    } catch (error) {
      if (!error.isUnreachable && error.status !== 401) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    signal.throwIfAborted();
  }
}

export function jobsView() {
  const body = h("div.stack");
  const refresh = () =>
    load(body, async () => {
      const { jobs } = await get("v1/jobs");
      if (!jobs.length)
        return empty("No jobs", "A call appears here if it takes long, or outlives its page.");
      const list = h("div.card.calls");
      return [list, paged(list, jobs, 50, "job", (job) => row(job, refresh))];
    });
  refresh();
  return h("div.stack", h("div.row", button("Refresh", refresh)), body);
}

function row({ id, skill, status, progress, created_at }, refresh) {
  const share = status === "running" && progress?.total > 0 && progress.done / progress.total;
  const title = [
    h("span.name", skill),
    badge(status, TONES[status] ?? "bad"),
    h("span.number", share !== false && `${Math.floor(share * 100)}%`),
    h("time.muted.number", moment(created_at)),
  ];
  return fold(title, () => {
    const node = h("div.stack");
    const cancel = () => cancelJob(id).then(refresh, (error) => fill(node, problem(error)));
    load(node, async () => {
      const job = await jobOf(id);
      return [
        job.status === "running" && h("div.row", button("Cancel", cancel, ".danger"), job.progress?.message),
        job.answer && resultView(skill, job.answer),
        job.logs && code(job.logs, "Log"),
        h("p.muted", `Job ${id} · `, h("a", { href: skillHref(skill) }, "Open the skill")),
      ];
    });
    return node;
  });
}
