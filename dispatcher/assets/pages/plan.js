// A held plan, the decision on it, and the run that follows.

import { get } from "../lib/api.js";
import { h, renderer, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago, count, short } from "../lib/format.js";
import { stateOf } from "../lib/states.js";
import { actionButton } from "../parts/actions.js";
import { badge, card, facts, failIn, stackLink } from "../parts/basics.js";
import { changeList, tally } from "../parts/changes.js";
import { latestLog } from "../parts/log.js";

/** @param {import("../lib/page.js").Page} page @param {string} id */
export function planPage(page, id) {
  page.setTitle(`Plan ${short(id)}`);
  const [top, log, stackStatus] = [h("div", { class: "stack" }), h("div"), h("span", { role: "status" })];
  const route = `plans/${encodeURIComponent(id)}`;
  /** @type {Plan | undefined} */
  let plan;

  const draw = renderer(top, (/** @type {Plan} */ it) => [
    h(
      "header",
      { class: "title" },
      h("h1", {}, `Plan ${short(id)}`, badge(it.state === "pending" ? "awaiting_approval" : it.state)),
      it.state === "pending" &&
        fleet.may("approver", it.account) &&
        decisionButtons(it, route, () => fetch().catch(fail)),
    ),
    facts([
      ["Stack", stackLink(it, true)],
      ["Stack now", stackStatus],
      ["For", it.requested_by?.join(", ")],
      ["Sent by", it.sent_by?.join(", ")],
      ["Expires", it.state === "pending" && it.expires && ago(it.expires)],
    ]),
    card(["Held changes", tally(it.resources)], changeList(it.resources, it.diff)),
  ]);
  const drawStackStatus = renderer(stackStatus, (/** @type {Summary | undefined} */ it) => it && badge(stateOf(it)));
  const summary = () => plan && fleet.stacks.get(idOf(plan));

  const fetch = async () => {
    /** @type {Plan} */
    const fetched = await get(route);
    if (!plan) replace(log, latestLog(page, fetched));
    // The API may omit the changes of a plan that has ended. Keep showing those that were fetched earlier.
    plan = plan && fetched.resources.length === 0 ? { ...plan, state: fetched.state } : fetched;
    draw(plan);
    drawStackStatus(summary());
  };
  /** @param {Error} error */
  const fail = (error) => {
    if (!plan) return failIn(top)(error);
    if (plan.state === "pending" && !summary()?.plans?.includes(id)) plan = { ...plan, state: "settled" };
    draw(plan);
  };
  page.watch(() => drawStackStatus(summary()));
  page.reload(() => summary()?.plans, fetch, fail);
  return [top, log];
}

/** @param {Plan} plan @param {string} route @param {() => void} after */
function decisionButtons(plan, route, after) {
  const destroyed = plan.resources.filter(({ action }) => ["delete", "replace"].includes(action)).length;
  const what = `${count(plan.resources.length, "change")} to ${idOf(plan)}`;
  return [
    actionButton({
      label: "Reject",
      question: `Reject ${what}?`,
      consequence: "Nothing is changed. The change stays rejected until the resource is sent again.",
      done: "Rejected",
      route: `${route}/reject`,
      key: "x",
      after,
    }),
    actionButton({
      label: "Approve",
      question: `Approve ${what}?`,
      consequence: `${destroyed > 0 ? `This destroys ${count(destroyed, "object")}. ` : ""}It is applied only if a new plan has the same changes.`,
      done: "Approved",
      route: `${route}/approve`,
      style: "primary",
      key: "a",
      after,
    }),
  ];
}
