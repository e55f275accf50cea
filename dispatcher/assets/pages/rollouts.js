// Rollouts in progress.

import { h, listRenderer } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago, count, short } from "../lib/format.js";
import { stateOf } from "../lib/states.js";
import { actionButton } from "../parts/actions.js";
import { badge, empty, facts, muted, named, square, stackHref } from "../parts/basics.js";

/** @typedef {Omit<Rollout, "waves"> & {waves: (StackRef & {state: string})[][]}} Progress */

const NAMED_UP_TO = 6;

/** @param {import("../lib/page.js").Page} page */
export function rolloutsPage(page) {
  page.setTitle("Rollouts");
  const list = h("div", { class: "stack" });
  const none = h("section", { class: "card" }, empty("No rollout has waves to go."));
  const draw = listRenderer(list, rolloutCard);
  page.watch(() => {
    draw(fleet.rollouts.map(progressOf));
    none.hidden = fleet.rollouts.length > 0;
  });
  return [h("header", { class: "title" }, h("h1", {}, "Rollouts")), list, none];
}

/** @param {Rollout} rollout @returns {Progress} */
function progressOf(rollout) {
  const waves = rollout.waves.map((wave, index) =>
    wave.map((stack) => {
      const summary = index < rollout.wave && fleet.stacks.get(idOf(stack));
      return { ...stack, state: summary ? stateOf(summary) : "not_reached" };
    }),
  );
  return { ...rollout, waves };
}

/** @param {Progress} rollout */
function rolloutCard(rollout) {
  const { rollout_id, event_id, actor, state, cause, until, wave, waves } = rollout;
  const steps = waves.map((stacks, index) =>
    h(
      "li",
      { "aria-current": index + 1 === wave && "step" },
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
      h("h2", {}, `Rollout ${short(rollout_id)}`, badge(state)),
      fleet.may("approver") && rolloutButtons(rollout),
    ),
    facts([
      ["Sent by", actor],
      ["Event", h("code", {}, event_id)],
      [state === "halted" ? "Halted at" : "Waiting for", cause],
      ["Next wave", until && ago(until)],
    ]),
    h("ol", { class: "waves" }, steps),
  );
}

/** @param {StackRef & {state: string}} stack @param {boolean} isNamed */
function waveTile(stack, isNamed) {
  const tile = square(stack.state, idOf(stack), stackHref(stack));
  return isNamed ? named(tile, idOf(stack)) : tile;
}

/** @param {Progress} rollout */
function rolloutButtons({ rollout_id, state }) {
  const route = `rollouts/${encodeURIComponent(rollout_id)}`;
  const isHalted = state === "halted";
  return [
    (isHalted || state === "resting") &&
      actionButton({
        label: isHalted ? "Retry" : "Continue now",
        question: isHalted ? "Run the failed stacks again?" : "Start the next wave now?",
        consequence: isHalted ? "If they succeed, the rollout continues." : "The rest of the bake time is skipped.",
        done: "Resumed",
        route: `${route}/resume`,
      }),
    (isHalted || state === "stalled") &&
      actionButton({
        label: "Skip and continue",
        question: "Continue without the stacks that have failed or are waiting?",
        consequence: "The next wave gets the change, although these stacks have not applied it.",
        done: "Resumed",
        route: `${route}/resume`,
        body: { skip_failed: true },
      }),
    actionButton({
      label: "Abandon",
      question: "Abandon this rollout?",
      consequence: "The waves that it has not reached stay as they are. Nothing is rolled back.",
      done: "Abandoned",
      route: `${route}/abandon`,
      style: "danger",
    }),
  ];
}
