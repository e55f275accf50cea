// One run: how it ended, what it changed, and its log.

import { get, Problem } from "../lib/api.js";
import { h, renderer, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago } from "../lib/format.js";
import { permissions } from "../lib/permissions.js";
import { cancelButton } from "../parts/actions.js";
import { badge, card, facts, failIn, runLink, stackLink } from "../parts/basics.js";
import { runLog } from "../parts/log.js";
import { reportCard } from "../parts/report.js";

/** @param {import("../lib/page.js").Page} page @param {string} id */
export function runPage(page, id) {
  page.setTitle("Run");
  const [top, report] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const running = () => fleet.all.find(({ run_id, phase }) => run_id === id && phase === "running");
  /** @type {RunEnd | undefined} */
  let end;

  const draw = renderer(
    top,
    (/** @type {[Summary | undefined, RunEnd | undefined, Allowed]} */ [active, ended, may]) => {
      const stack = ended ?? active;
      return [
        h(
          "header",
          { class: "title" },
          h("h1", {}, stack ? `Run of ${idOf(stack)}` : "Run", stack && badge(ended?.outcome ?? "running")),
          active && may.cancel?.allowed && cancelButton(idOf(active)),
        ),
        facts([
          ["Stack", stack && stackLink(stack, true)],
          ["Ended", ended && ago(ended.ended)],
          ["Outcome", ended && h("span", { class: "text" }, ended.message)],
          ["Took over from", ended?.after_lost_run && runLink(ended.after_lost_run, "a lost run")],
          ["Id", h("code", {}, id)],
        ]),
      ];
    },
  );
  const show = () => {
    const active = running();
    draw([active, end, active ? permissions({ scope: idOf(active) }) : {}]);
  };
  page.watch(show);

  const fetch = async () => {
    if (running()) return;
    const run = await get(`runs/${encodeURIComponent(id)}`);
    end = run.outcome && run;
    show();
    // Nobody knows what a lost run has changed.
    replace(report, run.outcome !== "lost" && reportCard(run, "Changes"));
  };
  // A log is kept for longer than a report.
  const fail = (/** @type {Error} */ error) =>
    error instanceof Problem && error.status === 404 ? replace(report) : failIn(report)(error);
  page.reload(() => Boolean(running()), fetch, fail);
  return [top, report, card("Log", runLog(id, page.signal))];
}
