// One run: what it changed, and its log.

import { get, Problem } from "../lib/api.js";
import { h, renderer, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { short } from "../lib/format.js";
import { stateOf } from "../lib/states.js";
import { cancelButton } from "../parts/actions.js";
import { badge, card, facts, failIn, stackLink } from "../parts/basics.js";
import { runLog } from "../parts/log.js";
import { reportCard } from "../parts/report.js";

/** @param {import("../lib/page.js").Page} page @param {string} id */
export function runPage(page, id) {
  page.setTitle(`Run ${short(id)}`);
  const [top, report] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  // A report does not name its stack, so the stack is known only for its latest run.
  const stack = () => fleet.all.find(({ run_id }) => run_id === id);

  const draw = renderer(top, (/** @type {Summary | undefined} */ it) => [
    h(
      "header",
      { class: "title" },
      h("h1", {}, `Run ${short(id)}`, it && badge(it.phase === "running" ? "running" : (it.status ?? stateOf(it)))),
      it?.phase === "running" && fleet.may("approver", it.account) && cancelButton(idOf(it)),
    ),
    facts([
      ["Stack", it && stackLink(it, true)],
      ["Id", h("code", {}, id)],
    ]),
  ]);
  page.watch(() => draw(stack()));

  const fetch = async () => {
    if (stack()?.phase === "running") return;
    replace(report, reportCard(await get(`runs/${encodeURIComponent(id)}`), "Changes"));
  };
  // A log is kept for longer than a report.
  const fail = (/** @type {Error} */ error) =>
    error instanceof Problem && error.status === 404 ? replace(report) : failIn(report)(error);
  page.reload(() => stack()?.phase, fetch, fail);
  return [top, report, card("Log", runLog(id, page.signal))];
}
