// Buttons that change something. Each asks first, and takes a reason for the history.

import { address, post } from "../lib/api.js";
import { byId, h } from "../lib/dom.js";
import { fleet } from "../lib/fleet.js";
import { count } from "../lib/format.js";

const TOAST_MS = 4000;
const WARNING_MS = 30_000;

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} question
 * @property {string} consequence
 * @property {string} done What to say afterwards.
 * @property {string} route
 * @property {object} [body]
 * @property {"optional" | "required" | "none"} [reason]
 * @property {"primary" | "danger"} [style]
 * @property {string} [key] Its shortcut.
 * @property {Child} [content] What the action concerns, shown in the dialog.
 * @property {string | null} [refusal] Why it cannot be done.
 * @property {(answer: any) => unknown} [after]
 */

/** @param {Action} action */
export function actionButton(action) {
  const { label, style, key } = action;
  return h("button", { class: style, "data-key": key, "aria-keyshortcuts": key, onclick: () => ask(action) }, label);
}

/** @param {Action} action */
export function ask(action) {
  const { label, question, consequence, content, done, route, body, reason = "optional", style, after } = action;
  const why = h("input", { name: "reason", maxlength: 500, required: reason === "required", autocomplete: "off" });
  const refusal = h("p", { class: "problem", role: "alert" }, action.refusal);
  const confirm = h("button", { class: style ?? "primary" }, label);

  /** @param {SubmitEvent} event */
  const carryOut = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      const answer = await post(address(route), { ...body, reason: why.value.trim() || undefined });
      dialog.close();
      const [first, ...others] = answer?.refused ?? [];
      const warning = first ? `${count(others.length + 1, "stack")} left out. ${first.message}` : answer?.warning;
      toast(warning ? `${done}: ${warning}` : done, Boolean(warning));
      after?.(answer);
    } catch (error) {
      refusal.textContent = /** @type {Error} */ (error).message;
      confirm.disabled = false;
    }
  };
  const form = h(
    "form",
    { onsubmit: carryOut },
    h("h2", {}, question),
    h("p", { class: "muted" }, consequence),
    content && h("div", { class: "content", tabindex: 0, role: "group", "aria-label": "What it concerns" }, content),
    reason !== "none" && !action.refusal && h("label", {}, reason === "required" ? "Reason" : "Reason (optional)", why),
    refusal,
    h(
      "div",
      { class: "actions" },
      h("button", { type: "button", onclick: () => dialog.close() }, "Back"),
      !action.refusal && confirm,
    ),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": question }, form);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  why.focus();
}

/** @param {string} text @param {boolean} isWarning */
export function toast(text, isWarning) {
  const note = h("p", {}, text);
  byId("toast").replaceChildren(note);
  setTimeout(() => note.remove(), isWarning ? WARNING_MS : TOAST_MS);
}

/** @param {string} scope */
const nameOf = (scope) => (scope === "*" ? "the whole fleet" : scope);

/** @param {string} outer @param {string} inner */
export const covers = (outer, inner) =>
  [outer === "*", outer === inner, inner.startsWith(`${outer}/`) && !outer.includes("/")].includes(true);

/** @param {string} scope */
function resumption(scope) {
  const wider = fleet.pauses.find((it) => it.scope !== scope && covers(it.scope, scope));
  if (wider) return `Its work still waits, because ${wider.actor} has paused ${nameOf(wider.scope)}.`;
  const isPartly = fleet.pauses.some((it) => it.scope !== scope && covers(scope, it.scope));
  return `The work that has been waiting goes ahead${isPartly ? ", except where a narrower pause remains" : ""}.`;
}

/** @param {string} scope */
export const cancelButton = (scope) =>
  actionButton({
    label: "Cancel work",
    question: `Cancel the work of ${nameOf(scope)}?`,
    consequence: "A run is interrupted and nothing is rolled back. Unapplied changes wait until they are sent again.",
    done: "Cancelled",
    route: "cancel",
    body: { scope },
    style: "danger",
  });

/** @param {string} scope */
export const pauseButton = (scope) =>
  actionButton({
    label: scope === "*" ? "Pause fleet" : "Pause",
    question: `Pause ${nameOf(scope)}?`,
    consequence: "No run begins until someone resumes it. Runs in progress continue.",
    done: "Paused",
    route: "pause",
    body: { scope },
  });

/** @param {string} scope */
export const resumeButton = (scope) =>
  actionButton({
    label: scope === "*" ? "Resume fleet" : "Resume",
    question: `Resume ${nameOf(scope)}?`,
    get consequence() {
      return resumption(scope);
    },
    done: "Resumed",
    route: "resume",
    body: { scope },
  });

/** @param {string} scope */
export const overrideButton = (scope) =>
  actionButton({
    label: "Override freeze",
    question: `Override the freeze for ${nameOf(scope)}?`,
    consequence: "The changes that the freeze is holding are applied now.",
    done: "Freeze overridden",
    route: "override",
    body: { scope },
    reason: "required",
  });

/** @param {string} scope */
export const retryButton = (scope) =>
  actionButton({
    label: "Retry",
    question: `Try again what has failed in ${nameOf(scope)}?`,
    consequence: "The failed changes and steps are run again. Approvals still apply.",
    done: "Queued",
    route: "modules/retry",
    body: { scope },
    reason: "none",
  });

/** @param {string} scope @param {boolean} repair */
export const reconcileButton = (scope, repair) =>
  actionButton({
    label: repair ? "Repair drift" : "Check for drift",
    question: repair ? `Repair ${nameOf(scope)}?` : `Compare ${nameOf(scope)} with AWS?`,
    consequence: repair
      ? "Changes made in AWS are reverted to the desired state. Approvals still apply."
      : "This changes nothing.",
    done: "Queued",
    route: "reconcile",
    body: { scope, repair },
    reason: "none",
  });

/**
 * The buttons for the fleet, an account or a stack.
 * @param {string} scope
 * @param {Allowed} may
 * @param {ControlState} state
 */
export const controls = (scope, may, { isPaused, hasWork, hasFailed }) => [
  may.retry?.allowed && hasFailed && retryButton(scope),
  isPaused ? may.resume?.allowed && resumeButton(scope) : may.pause?.allowed && pauseButton(scope),
  may.cancel?.allowed && hasWork && cancelButton(scope),
];

/** @param {string} scope @param {Summary[]} stacks Its stacks. */
export const controlState = (scope, stacks) => ({
  isPaused: fleet.pauses.some((it) => it.scope === scope),
  hasWork: stacks.some((it) => it.phase !== "idle" || it.status === "waiting"),
  hasFailed: stacks.some((it) => it.health === "failed"),
});
