// Approving or rejecting a plan, or a group of equal plans.

import { h } from "../lib/dom.js";
import { ago, count, words } from "../lib/format.js";
import { actionButton } from "./actions.js";
import { planLink, runLink } from "./basics.js";
import { changeList } from "./changes.js";

const CHANGES_NAMED = 6;

/**
 * @param {object} subject
 * @param {string} subject.route
 * @param {string} subject.where Its stack, or how many accounts it has.
 * @param {Change[]} subject.changes
 * @param {number} [subject.omitted] How many further changes it has.
 * @param {Allowed} subject.may
 * @param {boolean} subject.hasShortcuts
 * @param {() => void} subject.after
 */
export function decisionButtons({ route, where, changes, omitted = 0, may, hasShortcuts, after }) {
  const destroyed = changes.filter(({ action }) => ["delete", "replace"].includes(action)).length;
  const what = `${count(changes.length + omitted, "change")} to ${where}`;
  const content = () => changeList(changes, null, { limit: CHANGES_NAMED });
  return [
    may.reject?.allowed &&
      actionButton({
        label: "Reject",
        question: `Reject ${what}?`,
        consequence: "Nothing is changed. The change stays rejected until the resource is sent again.",
        content: content(),
        done: "Rejected",
        route: `${route}/reject`,
        key: hasShortcuts ? "x" : undefined,
        after,
      }),
    may.approve?.allowed &&
      actionButton({
        label: "Approve",
        question: `Approve ${what}?`,
        consequence: `${destroyed > 0 ? `This destroys ${omitted > 0 ? "at least " : ""}${count(destroyed, "object")} in each stack. ` : ""}It is applied only if a new plan has the same changes.`,
        content: content(),
        done: "Approved",
        route: `${route}/approve`,
        style: "primary",
        key: hasShortcuts ? "a" : undefined,
        after,
      }),
  ];
}

/** @param {Allowed} may */
export const whyNot = ({ approve }) =>
  approve?.why && h("div", { class: "notice still" }, h("p", {}, h("b", {}, "You cannot approve this: "), approve.why));

/** @param {PlanTransition} it */
export const transition = ({ state, actor, at, reason, event_id, replaced_by, run_id }) => [
  `${words(state)} by ${actor} `,
  ago(at),
  reason && `: ${reason}`,
  event_id && ` (event ${event_id})`,
  replaced_by && [" ", planLink(replaced_by, "the new plan")],
  run_id && [" ", runLink(run_id)],
];
