// Taking a change back: a dialog with what would be sent, and its plan.

import { address, get, post } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { idOf } from "../lib/fleet.js";
import { count } from "../lib/format.js";
import { href } from "../lib/page.js";
import { ask, toast } from "./actions.js";
import { empty, failIn } from "./basics.js";
import { changeList, markedLines } from "./changes.js";

const RESOURCES_SHOWN = 10;
/** A larger change is planned only on request. */
const STACKS_PLANNED = 5;
const WAIT_SECONDS = 120;

/** @param {string} change_id @param {boolean} [hasShortcut] */
export function undoButton(change_id, hasShortcut = false) {
  const key = hasShortcut && "u";
  const open = () => get("undo", { change_id }).then(askToUndo, (error) => toast(error.message, true));
  return h("button", { "data-key": key, "aria-keyshortcuts": key, name: `undo ${change_id}`, onclick: open }, "Undo");
}

/** @param {UndoPreview} preview */
function askToUndo({ change_id, actor, resources, total, stacks, warnings, refusal }) {
  const [only] = resources;
  const what = only && total === 1 ? `${only.kind} ${only.name}` : count(total, "resource");
  const rest = total - RESOURCES_SHOWN;
  ask({
    label: "Undo",
    question: `Undo the change of ${what} by ${actor}?`,
    consequence: "The versions from before it are sent as a new change. Approvals and freezes apply as usual.",
    refusal,
    content: [
      warnings.map((warning) => h("p", { class: "notice held" }, warning)),
      resources
        .slice(0, RESOURCES_SHOWN)
        .map(({ action, kind, name, account, lines }) => [
          h("h3", {}, `${action} ${kind} ${name}`, account && ` in ${account}`),
          markedLines(lines),
        ]),
      rest > 0 && empty(`And ${count(rest, "more resource")}.`),
      !refusal && planBack(change_id, stacks),
    ],
    done: "Sent",
    route: "undo",
    body: { change_id },
    after: (receipt) => (location.hash = href(`changes/${receipt.change_id}`)),
  });
}

/** @param {string} change_id @param {number} stacks */
function planBack(change_id, stacks) {
  const part = h("div", { class: "plan-back" });
  /** @param {number} wait */
  const dryRun = (wait) => {
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const event = { specversion: "1.0", source: "tfleet-dashboard", id, type: "tfleet.change.undo" };
    return post(address("events", { wait }), { ...event, dryrun: true, data: { change_id } });
  };
  /** @param {{results: (StackRef & RunReport & {status: string, message: string})[], done: boolean}} receipt */
  const show = ({ results, done }) =>
    replace(
      part,
      results.map((it) => [
        h("h3", {}, `The plan for ${idOf(it)}`),
        it.status === "planned" || it.status === "unchanged"
          ? changeList(it.resources, it.details, { limit: RESOURCES_SHOWN })
          : h("p", { class: "problem" }, it.message),
      ]),
      !done && empty("No worker has planned all of it yet."),
    );
  if (stacks <= STACKS_PLANNED) {
    replace(part, empty("Planning…"));
    dryRun(WAIT_SECONDS).then(show, failIn(part));
  } else {
    const onclick = () => dryRun(0).then((it) => (location.hash = href(`changes/${it.change_id}`)), failIn(part));
    replace(part, h("button", { type: "button", onclick }, `Plan it first, in ${count(stacks, "stack")}`));
  }
  return part;
}
