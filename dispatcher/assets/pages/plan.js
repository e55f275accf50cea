// A plan, the decision on it, and how it ended.

import { get } from "../lib/api.js";
import { h, renderer, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago, count, short, words } from "../lib/format.js";
import { stateOf } from "../lib/states.js";
import { actionButton } from "../parts/actions.js";
import { badge, card, facts, failIn, planLink, runLink, stackLink } from "../parts/basics.js";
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
      h(
        "h1",
        {},
        `Plan ${short(id)}`,
        it.approval && ["applied", "failed"].includes(it.state) && badge("approved"),
        badge(it.state === "pending" ? "awaiting_approval" : it.state),
      ),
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
      ["Approval", it.approval && transition(it.approval)],
      ["End", it.end && transition(it.end)],
    ]),
    card(
      [it.state === "applied" ? "Applied changes" : "Held changes", tally(it.resources)],
      changeList(it.resources, it.diff),
    ),
  ]);
  const drawStackStatus = renderer(stackStatus, (/** @type {Summary | undefined} */ it) => it && badge(stateOf(it)));
  const summary = () => plan && fleet.stacks.get(idOf(plan));

  const fetch = async () => {
    /** @type {Plan} */
    const fetched = await get(route);
    if (!plan) replace(log, latestLog(page, fetched));
    plan = fetched;
    draw(plan);
    drawStackStatus(summary());
  };
  /** @param {Error} error A plan that is on the page stays there. */
  const fail = (error) => {
    if (!plan) failIn(top)(error);
  };
  page.watch(() => drawStackStatus(summary()));
  page.reload(summary, fetch, fail);
  return [top, log];
}

/** @param {PlanTransition} it */
const transition = ({ state, actor, at, reason, event_id, replaced_by, run_id }) => [
  `${words(state)} by ${actor} `,
  ago(at),
  reason && `: ${reason}`,
  event_id && ` (event ${event_id})`,
  replaced_by && [" ", planLink(replaced_by)],
  run_id && [" ", runLink(run_id)],
];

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
