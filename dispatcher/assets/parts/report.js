// What a run did, and where its time went.

import { h } from "../lib/dom.js";
import { duration, words } from "../lib/format.js";
import { card, muted } from "./basics.js";
import { changeList, tally } from "./changes.js";

/** The log follows, and should not be far down. */
const CHANGES_SHOWN = 8;

/** @param {RunReport} report @param {Child} title */
export function reportCard(report, title) {
  const { state_changes = [], unconfirmed = [], details, timings, duration_ms, attempts } = report;
  const resources = [...report.resources, ...state_changes];
  const held = [...report.held, ...state_changes.filter((change) => change.held)];
  const steps = Object.entries(timings).sort(([, a], [, b]) => b - a);
  const slowest = steps.slice(0, 4).map(([step, ms]) => `${words(step)} ${duration(ms)}`);
  const took = [`Took ${duration(duration_ms)}`, attempts > 1 && ` at attempt ${attempts}`];
  return card(
    [title, tally(resources, held)],
    changeList(resources, details, { held, limit: CHANGES_SHOWN }),
    unconfirmed.length > 0 && [
      h("p", { class: "note" }, "The apply was cut short, so AWS may also have made these. A drift check shows which."),
      changeList(unconfirmed, null, { limit: CHANGES_SHOWN }),
    ],
    h("div", { class: "foot" }, muted(took, slowest.length > 0 && `: ${slowest.join(", ")}`)),
  );
}
