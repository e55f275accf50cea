// One run: how it ended, what it changed, and its log.

import { get, Problem } from "../lib/api.js";
import { h, renderer, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago, short } from "../lib/format.js";
import { cancelButton } from "../parts/actions.js";
import { badge, card, facts, failIn, runLink, stackLink } from "../parts/basics.js";
import { runLog } from "../parts/log.js";
import { reportCard } from "../parts/report.js";

/** @param {import("../lib/page.js").Page} page @param {string} id */
export function runPage(page, id) {
  page.setTitle(`Run ${short(id)}`);
  const [top, report] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const running = () => fleet.all.find(({ run_id, phase }) => run_id === id && phase === "running");
  /** @type {RunEnd | undefined} */
  let end;

  const draw = renderer(top, (/** @type {[Summary | undefined, RunEnd | undefined]} */ [active, ended]) => {
    const stack = ended ?? active;
    return [
      h(
        "header",
        { class: "title" },
        h("h1", {}, `Run ${short(id)}`, stack && badge(ended?.outcome ?? "running")),
        active && fleet.may("approver", active.account) && cancelButton(idOf(active)),
      ),
      facts([
        ["Stack", stack && stackLink(stack, true)],
        ["Ended", ended && [ago(ended.ended), `: ${ended.message}`]],
        ["Took over from", ended?.after_lost_run && runLink(ended.after_lost_run)],
        ["Id", h("code", {}, id)],
      ]),
    ];
  });
  page.watch(() => draw([running(), end]));

  const fetch = async () => {
    if (running()) return;
    const run = await get(`runs/${encodeURIComponent(id)}`);
    end = run.outcome && run;
    draw([running(), end]);
    // Nobody knows what a lost run has changed.
    replace(report, run.outcome !== "lost" && reportCard(run, "Changes"));
  };
  // A log is kept for longer than a report.
  const fail = (/** @type {Error} */ error) =>
    error instanceof Problem && error.status === 404 ? replace(report) : failIn(report)(error);
  page.reload(() => Boolean(running()), fetch, fail);
  return [top, report, card("Log", runLog(id, page.signal))];
}
