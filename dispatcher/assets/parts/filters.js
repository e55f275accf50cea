// Search and filters, which live in the page's address.

import { h, renderer } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { words } from "../lib/format.js";
import { decoded } from "../lib/page.js";
import { familiesOf, familyName, familyOf, isState, rankOf, statesOf, toneOf } from "../lib/states.js";

/** @typedef {import("../lib/page.js").Page} Page */

/** @type {WeakMap<Summary | Account, string>} */
const texts = new WeakMap();

/** @param {Summary | Account} item All that a search can find it by. */
function textOf(item) {
  let text = texts.get(item);
  if (text === undefined) {
    const parts =
      "stack" in item
        ? [decoded(idOf(item)), item.reason, item.message, item.run_id, item.plans]
        : [item.name, item.id, item.region, ...Object.values(item.labels ?? {})];
    text = parts.join(" ").toLowerCase();
    texts.set(item, text);
  }
  return text;
}

/** @param {Page} page */
export const isFiltered = ({ query }) => Boolean(query.q?.trim() || query.kind || query.status || query.account);

/** @type {WeakMap<Map<string, Account>, Set<string>>} */
const labelKeys = new WeakMap();

/** @param {Account | undefined} account */
const labelsOf = (account) => Object.entries(account?.labels ?? {}).map((pair) => pair.join("=").toLowerCase());

/** @param {string} word */
function isLabel(word) {
  const keys =
    labelKeys.get(fleet.accounts) ??
    new Set([...fleet.accounts.values()].flatMap(labelsOf).map((label) => label.split("=", 1)[0] ?? ""));
  labelKeys.set(fleet.accounts, keys);
  return word.includes("=") && keys.has(word.split("=", 1)[0] ?? "");
}

/** The words of the search: labels and states, which match exactly, and the rest. @param {Page} page */
export function searchOf({ query: { q = "" } }) {
  const all = q.toLowerCase().split(/\s+/).filter(Boolean);
  const terms = all.filter((word) => !isLabel(word) && !isState(word));
  return { labels: all.filter(isLabel), states: all.filter(isState), terms, text: terms.join(" ") };
}

/** @param {Page} page Whether a stack passes every filter but the search's text and the status. */
function filterOf(page) {
  const [{ kind, account }, { labels, states }] = [page.query, searchOf(page)];
  return (/** @type {Summary} */ stack) =>
    (!kind || familyOf(stack) === kind) &&
    (!account || stack.account === account) &&
    labels.every((label) => labelsOf(fleet.accounts.get(stack.account)).includes(label)) &&
    states.every((state) => statesOf(stack).includes(state));
}

/** @param {Page} page @param {StackRef} ref */
export function passesFilters(page, ref) {
  const [stack, { status }] = [fleet.stacks.get(idOf(ref)), page.query];
  return !stack || (filterOf(page)(stack) && (!status || statesOf(stack).includes(status)));
}

/** @param {Page} page The stacks that pass every filter but that of the status. */
function candidates(page) {
  const { terms } = searchOf(page);
  return fleet.all.filter(filterOf(page)).filter((stack) => {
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
    placeholder: "Find a name, address, ARN, id or label",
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
    for (const state of found.flatMap(statesOf)) numbers.set(state, (numbers.get(state) ?? 0) + 1);
    const inOrder = [...numbers].sort(([a], [b]) => rankOf(a) - rankOf(b));
    drawKinds(familiesOf(fleet.all));
    drawChips(inOrder.map(([state, number]) => [state, number, state === status]));
    show(status ? found.filter((stack) => statesOf(stack).includes(status)) : found);
  });
  return h("div", { class: "card filters", role: "search" }, search, kinds, chips);
}
