// Buttons that change something. Each asks first, and takes a reason for the history.

import { address, post } from "../lib/api.js";
import { byId, h } from "../lib/dom.js";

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
 * @property {() => void} [after]
 */

/** @param {Action} action */
export function actionButton(action) {
  const { label, style, key } = action;
  return h("button", { class: style, "data-key": key, "aria-keyshortcuts": key, onclick: () => ask(action) }, label);
}

/** @param {Action} action */
function ask({ label, question, consequence, done, route, body, reason = "optional", style, after }) {
  const why = h("input", { name: "reason", maxlength: 500, required: reason === "required", autocomplete: "off" });
  const refusal = h("p", { class: "problem", role: "alert" });
  const confirm = h("button", { class: style ?? "primary" }, label);

  /** @param {SubmitEvent} event */
  const carryOut = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      const answer = await post(address(route), { ...body, reason: why.value.trim() || undefined });
      dialog.close();
      if (answer?.warning) toast(`${done}: ${answer.warning}`, WARNING_MS);
      else toast(done, TOAST_MS);
      after?.();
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
    reason !== "none" && h("label", {}, reason === "required" ? "Reason" : "Reason (optional)", why),
    refusal,
    h("div", { class: "actions" }, h("button", { type: "button", onclick: () => dialog.close() }, "Back"), confirm),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": question }, form);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} text @param {number} milliseconds */
function toast(text, milliseconds) {
  const note = h("p", {}, text);
  byId("toast").replaceChildren(note);
  setTimeout(() => note.remove(), milliseconds);
}

/** @param {string} scope */
const nameOf = (scope) => (scope === "*" ? "the whole fleet" : scope);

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
    label: "Resume",
    question: `Resume ${nameOf(scope)}?`,
    consequence: "The work that has been waiting goes ahead.",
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
