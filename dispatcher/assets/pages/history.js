// Who did what.

import { h } from "../lib/dom.js";
import { refOf } from "../lib/fleet.js";
import { ago, words } from "../lib/format.js";
import { href } from "../lib/page.js";
import {
  badge,
  changeLink,
  headRow,
  planLink,
  resourceLink,
  row,
  runLink,
  someOf,
  stackLink,
} from "../parts/basics.js";
import { pager } from "../parts/pager.js";

/** @typedef {import("../lib/page.js").Page} Page */

/** A busy fleet changes all the time, and each fetch reads the bucket. */
const REFRESH_MS = 2000;

/** @param {Page} page */
export function historyPage(page) {
  page.setTitle("History");
  const changeKey = page.paced(REFRESH_MS);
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
function entryRow(entry) {
  const { at, actor, action, scopes, resources = [], more_resources = 0, detail, change_id, plan_id, run_id } = entry;
  const outcome = entry.outcome ?? entry.status;
  return row(
    ago(at),
    actor,
    outcome ? badge(outcome) : words(action),
    someOf(scopes.map(scopeLink)),
    [detail && h("div", {}, detail), someOf(resources.map(resourceLink), resources.length + more_resources)],
    [change_id && changeLink(change_id), " ", run_id && runLink(run_id), " ", plan_id && planLink(plan_id)],
  );
}

/** @param {string} scope */
export function scopeLink(scope) {
  if (scope === "*") return "the whole fleet";
  if (scope.includes("/")) return stackLink(refOf(scope), true);
  return h("a", { class: "name", href: href("stacks", { account: scope }), "data-row": true }, scope);
}
