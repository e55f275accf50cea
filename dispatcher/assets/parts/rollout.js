// A change's waves, each stack with its own result for that change, and what can be done to the rollout.

import { h } from "../lib/dom.js";
import { idOf } from "../lib/fleet.js";
import { ago, count } from "../lib/format.js";
import { actionButton } from "./actions.js";
import { badge, facts, muted, named, square, stackHref } from "./basics.js";

/** @typedef {(StackRef & {state: string})[][]} Waves */

const NAMED_UP_TO = 6;

/** @param {(StackRef & {state: string, wave: number | null})[]} results @returns {Waves} */
export function wavesOf(results) {
  /** @type {Waves} */
  const waves = Array.from({ length: Math.max(0, ...results.map(({ wave }) => wave ?? 0)) }, () => []);
  for (const { account, stack, state, wave } of results) waves[(wave ?? 0) - 1]?.push({ account, stack, state });
  return waves;
}

/** @param {Rollout | null} rollout Null once the last wave has started. @param {Waves} waves @param {Allowed} may */
export function rolloutCard(rollout, waves, may) {
  const steps = waves.map((stacks, index) =>
    h(
      "li",
      { "aria-current": index + 1 === rollout?.wave && "step" },
      h("p", {}, h("b", {}, `Wave ${index + 1} `), muted(count(stacks.length, "stack"))),
      h(
        "div",
        { class: "tiles" },
        stacks.map((stack) => waveTile(stack, stacks.length <= NAMED_UP_TO)),
      ),
    ),
  );
  return h(
    "section",
    { class: "card rollout" },
    h(
      "header",
      { class: "title" },
      h("h2", {}, "Rollout", rollout && badge(rollout.state)),
      rollout && rolloutButtons(rollout, may),
    ),
    rollout &&
      facts([
        [rollout.state === "halted" ? "Halted at" : "Waiting for", rollout.cause],
        ["Next wave", rollout.until && ago(rollout.until)],
      ]),
    h("ol", { class: "waves" }, steps),
  );
}

/** @param {StackRef & {state: string}} stack @param {boolean} isNamed */
function waveTile(stack, isNamed) {
  const tile = square(stack.state, idOf(stack), stackHref(stack));
  return isNamed ? named(tile, idOf(stack)) : tile;
}

/** Each names the wave on the screen, so that it cannot act on a later one. @param {Rollout} rollout @param {Allowed} may */
function rolloutButtons({ rollout_id, state, wave }, may) {
  const route = `rollouts/${encodeURIComponent(rollout_id)}`;
  const resume = { done: "Resumed", route: `${route}/resume` };
  return [
    may.resume?.allowed && [
      state === "halted" &&
        actionButton({
          ...resume,
          label: "Retry",
          question: `Run the failed stacks of wave ${wave} again?`,
          consequence: "If they succeed, the rollout continues.",
          body: { wave },
        }),
      state === "resting" &&
        actionButton({
          ...resume,
          label: "Continue now",
          question: `Start wave ${wave + 1} now?`,
          consequence: "The rest of the bake time is skipped.",
          body: { wave, skip_wait: true },
        }),
      (state === "halted" || state === "stalled") &&
        actionButton({
          ...resume,
          label: "Skip and continue",
          question: `Continue without the stacks of wave ${wave} that have failed or are waiting?`,
          consequence: "The next wave gets the change, although these stacks have not applied it.",
          body: { wave, skip_failed: true },
        }),
    ],
    may.abandon?.allowed &&
      actionButton({
        label: "Abandon",
        question: `Abandon this rollout at wave ${wave}?`,
        consequence: "The waves that it has not reached stay as they are. Nothing is rolled back.",
        done: "Abandoned",
        route: `${route}/abandon`,
        style: "danger",
      }),
  ];
}
