// A plan, the decision on it, and how it ended.

import { get } from "../lib/api.js";
import { h, renderer, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago } from "../lib/format.js";
import { permissions } from "../lib/permissions.js";
import { stateOf } from "../lib/states.js";
import { badge, card, changeLink, facts, failIn, resourceLink, someOf, stackLink } from "../parts/basics.js";
import { changeList, tally, whyHeld } from "../parts/changes.js";
import { decisionButtons, transition, whyNot } from "../parts/decision.js";
import { latestLog } from "../parts/log.js";

/** @param {import("../lib/page.js").Page} page @param {string} id */
export function planPage(page, id) {
  page.setTitle("Plan");
  const [top, log, stackStatus] = [h("div", { class: "stack" }), h("div"), h("span", { role: "status" })];
  const route = `plans/${encodeURIComponent(id)}`;
  /** @type {Plan | undefined} */
  let plan;

  const draw = renderer(top, (/** @type {[Plan, Allowed]} */ [it, may]) => [
    h(
      "header",
      { class: "title" },
      h(
        "h1",
        {},
        `Plan for ${idOf(it)}`,
        it.approval && ["applied", "failed"].includes(it.state) && badge("approved"),
        badge(it.state === "pending" ? "awaiting_approval" : it.state),
      ),
      it.state === "pending" &&
        decisionButtons({
          route,
          where: idOf(it),
          changes: it.resources,
          may,
          hasShortcuts: true,
          after: () => fetch().catch(fail),
        }),
    ),
    it.state === "pending" && whyNot(may),
    facts([
      ["Stack", stackLink(it, true)],
      ["Stack now", stackStatus],
      ["For", it.requested_by?.length && someOf(it.requested_by.map(resourceLink), undefined, 3)],
      ["Held because", whyHeld(it.details)],
      ["Part of", it.change_id && changeLink(it.change_id, "this change")],
      ["Sent by", it.sent_by?.join(", ")],
      ["Expires", it.state === "pending" && it.expires && ago(it.expires)],
      ["Approval", it.approval && transition(it.approval)],
      ["End", it.end && transition(it.end)],
      ["Id", h("code", {}, id)],
    ]),
    card(
      [it.state === "applied" ? "Applied changes" : "Held changes", tally(it.resources)],
      // A plan that an earlier release has held has only its text.
      it.details || !it.diff ? changeList(it.resources, it.details) : h("pre", {}, it.diff),
    ),
  ]);
  const drawStackStatus = renderer(stackStatus, (/** @type {Summary | undefined} */ it) => it && badge(stateOf(it)));
  const summary = () => plan && fleet.stacks.get(idOf(plan));

  const fetch = async () => {
    /** @type {Plan} */
    const fetched = await get(route);
    if (!plan) replace(log, latestLog(page, fetched));
    plan = fetched;
    show();
  };
  const show = () => {
    if (plan) draw([plan, plan.state === "pending" ? permissions({ plan_id: id }) : {}]);
    drawStackStatus(summary());
  };
  /** @param {Error} error A plan that is on the page stays there. */
  const fail = (error) => {
    if (!plan) failIn(top)(error);
  };
  page.watch(show);
  page.reload(summary, fetch, fail);
  return [top, log];
}
