// Every stack, or one account's.

import { h, renderer } from "../lib/dom.js";
import { fleet } from "../lib/fleet.js";
import { words } from "../lib/format.js";
import { href } from "../lib/page.js";
import { permissions } from "../lib/permissions.js";
import { controlState, controls } from "../parts/actions.js";
import { badges, headRow, longTable, muted, notFound, planLink, row, runLink, stackLink } from "../parts/basics.js";
import { filterBar, isFiltered, searchOf } from "../parts/filters.js";
import { hitsCard } from "../parts/hits.js";
import { stackMessage } from "../parts/message.js";
import { pauseNotice, pausesOver } from "../parts/pauses.js";

/** @param {import("../lib/page.js").Page} page */
export function stacksPage(page) {
  const { account } = page.query;
  page.setTitle(account ?? "Stacks");
  if (account && !fleet.accounts.has(account) && !fleet.all.some((it) => it.account === account)) {
    return notFound("No such account", `There is no account ${account} that you may see. Check its name.`);
  }
  const none = () => (isFiltered(page) ? "No stack matches." : "No stacks yet. Send some with tfleet submit.");
  const list = longTable({ kind: "stacks results", noun: "stack", step: 100, none }, stackRow);
  list.head.append(headRow(["Status", "Stack", "Health", "Last run", "Last check", "Detail", ""]));
  const title = account ? accountTitle(page, account) : h("header", { class: "title" }, h("h1", {}, "Stacks"));
  const stacks = h("section", { class: "card", "aria-label": "Stacks" }, list.node);
  const filters = filterBar(page, (found) => {
    stacks.hidden = found.length === 0 && searchOf(page).text !== "";
    list.show(found);
  });
  return [title, filters, stacks, hitsCard(page)];
}

/** @param {import("../lib/page.js").Page} page @param {string} name */
function accountTitle(page, name) {
  const top = h("div", { class: "stack" });
  /** @typedef {[Account | undefined, Pause[], Allowed, ControlState]} Shown */
  const draw = renderer(top, (/** @type {Shown} */ [account, pauses, may, state]) => [
    h(
      "header",
      { class: "title" },
      h("h1", {}, name, account && muted(`${account.id} · ${account.region}`)),
      h("a", { class: "button", href: href("history", { scope: name }) }, "History"),
      controls(name, may, state),
    ),
    pauses.map(pauseNotice),
  ]);
  page.watch(() => {
    const own = fleet.all.filter((it) => it.account === name);
    draw([fleet.accounts.get(name), pausesOver(name), permissions({ scope: name }), controlState(name, own)]);
  });
  return top;
}

/** @param {Summary} stack */
function stackRow(stack) {
  const { plans = [], run_id, health, last_run, last_check } = stack;
  const facts = [health, last_run, last_check].map((state) => words(state ?? "none"));
  const links = plans.length > 0 ? plans.map((plan) => [planLink(plan), " "]) : run_id && runLink(run_id);
  return row(badges(stack), stackLink(stack, true), ...facts, stackMessage(stack), links);
}
