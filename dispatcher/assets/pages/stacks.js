// Every stack, or one account's.

import { h, renderer } from "../lib/dom.js";
import { fleet } from "../lib/fleet.js";
import { words } from "../lib/format.js";
import { href } from "../lib/page.js";
import { stateOf } from "../lib/states.js";
import { pauseButton, resumeButton } from "../parts/actions.js";
import { badge, headRow, longTable, muted, planLink, row, runLink, stackLink } from "../parts/basics.js";
import { filterBar, isFiltered } from "../parts/filters.js";

/** @param {import("../lib/page.js").Page} page */
export function stacksPage(page) {
  const { account } = page.query;
  page.setTitle(account ?? "Stacks");
  const none = () => (isFiltered(page) ? "No stack matches." : "No stacks yet. Send some with tfleet submit.");
  const list = longTable({ kind: "stacks results", noun: "stack", step: 100, none }, stackRow);
  list.head.append(headRow(["Status", "Stack", "Health", "Last run", "Last check", "Detail", ""]));
  const title = account ? accountTitle(page, account) : h("header", { class: "title" }, h("h1", {}, "Stacks"));
  return [title, h("section", { class: "card" }, filterBar(page, list.show), list.node)];
}

/** @param {import("../lib/page.js").Page} page @param {string} name */
function accountTitle(page, name) {
  const title = h("header", { class: "title" });
  const draw = renderer(title, (/** @type {[Account | undefined, boolean]} */ [account, isPaused]) => [
    h("h1", {}, name, account && muted(`${account.id} · ${account.region}`)),
    h("a", { class: "button", href: href("history", { scope: name }) }, "History"),
    fleet.may("approver", name) && (isPaused ? resumeButton(name) : pauseButton(name)),
  ]);
  page.watch(() => draw([fleet.accounts.get(name), fleet.pauses.some(({ scope }) => scope === name)]));
  return title;
}

/** @param {Summary} stack */
function stackRow(stack) {
  const { message, reason = "", plans: [plan] = [], run_id, health, last_run, last_check } = stack;
  const said = h("span", { class: "muted", title: message }, message ?? words(reason));
  const facts = [health, last_run, last_check].map((state) => words(state ?? "none"));
  return row(
    badge(stateOf(stack)),
    stackLink(stack, true),
    ...facts,
    said,
    plan ? planLink(plan) : run_id && runLink(run_id),
  );
}
