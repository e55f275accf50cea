// For someone who has signed in, and may see nothing.

import { h } from "../lib/dom.js";

/** @param {Me} me */
export function noRolePage({ name }) {
  document.title = "No role · tfleet";
  return h(
    "div",
    { class: "card sign-in" },
    h("h1", {}, "You have no role"),
    h("p", {}, `You are signed in as ${name}, and no grant covers that name or its groups.`),
    h(
      "p",
      {},
      "Ask whoever runs tfleet to add you under ",
      h("code", {}, "[[access.grants]]"),
      ", and load this page again.",
    ),
    h("p", {}, "If you were just added to a group, sign out and in again."),
  );
}
