// Who did what.

import { h } from "../lib/dom.js";
import { fleet, refOf } from "../lib/fleet.js";
import { ago, words } from "../lib/format.js";
import { href } from "../lib/page.js";
import { badge, headRow, muted, planLink, row, runLink, stackLink } from "../parts/basics.js";
import { pager } from "../parts/pager.js";

/** @typedef {import("../lib/page.js").Page} Page */

/** A busy fleet changes all the time, and each fetch reads the bucket. */
const REFRESH_MS = 5000;

/** @param {Page} page */
export function historyPage(page) {
  page.setTitle("History");
  const changeKey = () => [Math.floor(Date.now() / REFRESH_MS), fleet.pauses];
  return [
    h("header", { class: "title" }, h("h1", {}, "History")),
    historyCard(page, page.query.scope ?? "*", changeKey),
  ];
}

/** @param {Page} page @param {string} scope @param {() => unknown} changeKey */
export function historyCard(page, scope, changeKey) {
  const body = h("tbody");
  const foot = pager(page, { route: "history", query: { scope }, changeKey, none: "No history yet." }, body, entryRow);
  const head = h("thead", {}, headRow(["When", "Who", "Action", "Where", "What", ""]));
  return h("section", { class: "card scroll" }, h("table", { class: "history" }, head, body), foot);
}

/** @param {AuditEntry} entry */
function entryRow({ at, actor, action, scopes, resources = [], status, outcome = status, detail, plan_id, run_id }) {
  return row(
    ago(at),
    actor,
    outcome ? badge(outcome) : words(action),
    firstOf(scopes.map(scopeLink)),
    [detail && h("div", {}, detail), muted(firstOf(resources))],
    [run_id && runLink(run_id), " ", plan_id && planLink(plan_id)],
  );
}

/** @param {Child[]} items */
const firstOf = ([first, ...rest]) => [first, rest.length > 0 && muted(" and ", rest.length, " more")];

/** @param {string} scope */
export function scopeLink(scope) {
  if (scope === "*") return "the whole fleet";
  if (scope.includes("/")) return stackLink(refOf(scope), true);
  return h("a", { class: "name", href: href("stacks", { account: scope }), "data-row": true }, scope);
}
