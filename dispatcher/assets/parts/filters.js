// Search and filters, which live in the page's address.

import { h, renderer } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { words } from "../lib/format.js";
import { decoded } from "../lib/page.js";
import { familiesOf, familyName, familyOf, rankOf, stateOf, toneOf } from "../lib/states.js";

/** @typedef {import("../lib/page.js").Page} Page */

/** @type {WeakMap<Summary | Account, string>} */
const texts = new WeakMap();

/** @param {Summary | Account} item All that a search can find it by. */
function textOf(item) {
  let text = texts.get(item);
  if (text === undefined) {
    const parts =
      "stack" in item
        ? [decoded(idOf(item)), stateOf(item), item.reason, item.message, item.run_id, item.plans]
        : [item.name, item.id, item.region, ...Object.entries(item.labels ?? {}).map((pair) => pair.join("="))];
    text = parts.join(" ").toLowerCase();
    texts.set(item, text);
  }
  return text;
}

/** @param {Page} page */
export const isFiltered = ({ query }) => Boolean(query.q?.trim() || query.kind || query.status || query.account);

/** @param {Page} page The stacks that pass every filter but that of the status. */
function candidates({ query: { q = "", kind, account } }) {
  const terms = q.toLowerCase().split(/\s+/).filter(Boolean);
  return fleet.all.filter((stack) => {
    if ((kind && familyOf(stack) !== kind) || (account && stack.account !== account)) return false;
    const owner = fleet.accounts.get(stack.account);
    return terms.every((term) => textOf(stack).includes(term) || (owner && textOf(owner).includes(term)));
  });
}

/**
 * @param {Page} page
 * @param {(stacks: Summary[]) => void} show Is given those that pass, now and after each change.
 */
export function filterBar(page, show) {
  const search = h("input", {
    type: "search",
    value: page.query.q,
    placeholder: "Search names, ids, labels, errors",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
  });
  search.oninput = () => page.filter("q", search.value);
  const kinds = h("select", { "aria-label": "Kind" });
  kinds.onchange = () => page.filter("kind", kinds.value);
  const chips = h("div", { class: "chips", role: "group", "aria-label": "Status" });

  const drawKinds = renderer(kinds, (/** @type {string[]} */ families) => [
    h("option", { value: "" }, "All kinds"),
    families.map((value) => h("option", { value, selected: value === page.query.kind }, familyName(value))),
  ]);
  const drawChips = renderer(chips, (/** @type {[string, number, boolean][]} */ states) =>
    states.map(([state, number, isChosen]) =>
      h(
        "button",
        {
          class: `chip ${toneOf(state)}`,
          name: state,
          "aria-pressed": String(isChosen),
          onclick: () => page.filter("status", isChosen ? "" : state),
        },
        h("span", { class: `tile ${toneOf(state)}` }),
        words(state),
        h("b", {}, number),
      ),
    ),
  );

  page.watch(() => {
    const { status } = page.query;
    const found = candidates(page);
    const numbers = new Map(status ? [[status, 0]] : []);
    for (const state of found.map(stateOf)) numbers.set(state, (numbers.get(state) ?? 0) + 1);
    const inOrder = [...numbers].sort(([a], [b]) => rankOf(a) - rankOf(b));
    drawKinds(familiesOf(fleet.all));
    drawChips(inOrder.map(([state, number]) => [state, number, state === status]));
    show(status ? found.filter((stack) => stateOf(stack) === status) : found);
  });
  return h("div", { class: "filters", role: "search" }, search, kinds, chips);
}
