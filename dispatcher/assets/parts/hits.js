// The resources, record sets and objects that match the search.

import { get } from "../lib/api.js";
import { h, renderer } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import { card, empty, muted, resourceHref, row, table } from "./basics.js";
import { passesFilters, searchOf } from "./filters.js";

/** How long to wait for the next keystroke. */
const TYPING_MS = 120;

/** @typedef {{text: string, items: Hit[], more?: boolean, error?: string}} Found */

/** @param {import("../lib/page.js").Page} page */
export function hitsCard(page) {
  const part = h("div", { class: "stack" });
  const draw = renderer(part, foundCard);
  /** @type {Found} */
  let found = { text: "", items: [] };
  const show = () => {
    const isCurrent = found.text === searchOf(page).text;
    part.ariaBusy = String(!isCurrent);
    draw({ ...found, items: found.items.filter((hit) => passesFilters(page, hit)) });
  };
  const fetch = async () => {
    await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    const { text } = searchOf(page);
    const answer = text ? get("search", { q: text, account: page.query.account }) : Promise.resolve({ items: [] });
    found = { text, ...(await answer.catch((error) => ({ items: [], error: error.message }))) };
    show();
  };
  page.watch(show);
  page.reload(() => searchOf(page).text, fetch, show);
  return part;
}

/** @param {Found} found */
function foundCard({ text, items, more, error }) {
  if (!text) return null;
  const title = [
    "Resources, records and objects",
    muted(more ? `the first ${items.length}` : count(items.length, "hit")),
  ];
  if (items.length === 0) return card(title, empty(error ?? `None has “${text}” in a name, a value or an id.`));
  return card(title, table(["What", "Matched", "Where", "Last changed"], items.map(hitRow), "hits results"));
}

/** @param {Hit} hit */
function hitRow(hit) {
  const { kind, name, account, record, address, matched, set, changed_by, changed_at, change_id } = hit;
  const link = resourceHref(hit, { record, change: change_id ?? undefined });
  return row(
    h("a", { class: "name", href: link, "data-row": true }, record ?? address ?? name),
    h("code", {}, matched),
    [`${kind} ${name} in ${account}`, set && h("span", { class: "label" }, `set ${set}`)],
    [changed_at && ago(changed_at), changed_by && ` by ${changed_by}`],
  );
}
