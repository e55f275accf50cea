// The fleet at a glance: what needs attention, the load, and a table of accounts by kind.

import { h, listRenderer, renderer } from "../lib/dom.js";
import { fleet } from "../lib/fleet.js";
import { count } from "../lib/format.js";
import { decoded, href } from "../lib/page.js";
import { permissions } from "../lib/permissions.js";
import { attentionStateOf, familiesOf, familyName, familyOf, rankOf, stateOf } from "../lib/states.js";
import { controlState, controls, resumeButton } from "../parts/actions.js";
import {
  badge,
  badges,
  card,
  headRow,
  longTable,
  muted,
  named,
  row,
  square,
  stackHref,
  stackName,
  tile,
} from "../parts/basics.js";
import { loadCharts } from "../parts/charts.js";
import { filterBar, isFiltered, searchOf } from "../parts/filters.js";
import { hitsCard } from "../parts/hits.js";
import { stackMessage } from "../parts/message.js";
import { alarms } from "../parts/outages.js";
import { pausedBy } from "../parts/pauses.js";
import { scopeLink } from "./history.js";

/** @typedef {import("../lib/page.js").Page} Page */
/** @typedef {{name: string, worst: string, stacks: Summary[]}} AccountStacks */

const TILES_IN_A_CELL = 20;
/** A cell with at most this many stacks shows their names. */
const NAMED_UP_TO = 3;
/** More accounts than fit on a screen also get a map, with a square for each. */
const MAP_FROM = 16;

/** @param {Page} page */
export function overviewPage(page) {
  const title = h("header", { class: "title" });
  const drawTitle = renderer(title, (/** @type {[string, Allowed, ControlState]} */ [size, may, state]) => [
    h("h1", {}, "Overview", muted(size)),
    controls("*", may, state),
  ]);
  // A search is about its results, so they come first.
  const summary = h("div", { class: "stack" }, attention(page), loadCharts(page));
  page.watch(() => {
    const size = `${count(fleet.accounts.size, "account")}, ${count(fleet.stacks.size, "stack")}`;
    drawTitle([size, permissions({}), controlState("*", fleet.all)]);
    summary.hidden = isFiltered(page);
  });
  const { filters, accounts } = matrix(page);
  return [title, filters, summary, accounts, hitsCard(page)];
}

/** @param {Page} page */
function attention(page) {
  const number = h("span", { class: "count" });
  const none = () =>
    alarms().length > 0
      ? "See the top of the page. Apart from that, no plan is held, and no stack is known to have failed or drifted."
      : "Nothing. No plan is held, and no stack has failed or drifted.";
  const list = longTable({ kind: "attention", noun: "item", step: 6, none }, attentionRow);
  page.watch(() => {
    const troubled = fleet.all.filter((stack) => stack.attention && stack.status !== "awaiting_approval");
    const stacks = troubled.map((stack) => ({ ...stack, plans: [] }));
    stacks.sort((a, b) => rankOf(attentionStateOf(a)) - rankOf(attentionStateOf(b)));
    const pauses = fleet.pauses.map((it) => ({ ...it, mayResume: permissions({ scope: it.scope }).resume?.allowed }));
    const items = [...pauses, ...heldChanges(), ...stacks];
    list.show(items);
    const total = items.length + alarms().length;
    number.textContent = total > 0 ? total.toLocaleString("en") : "";
    page.setTitle(total > 0 ? `(${total}) Overview` : "Overview");
  });
  return card(["Needs attention", number], list.node);
}

/** @typedef {{first: Summary, plan: HeldPlan, plans: number, accounts: number}} HeldChange */

/** The held plans, with those of one change as one item. @returns {HeldChange[]} */
function heldChanges() {
  const all = fleet.all.flatMap((stack) => (stack.held ?? []).map((plan) => ({ stack, plan })));
  return [...Map.groupBy(all, ({ plan }) => plan.change_id ?? plan.plan_id).values()].flatMap((own) => {
    const accounts = new Set(own.map(({ stack }) => stack.account)).size;
    return own.slice(0, 1).map(({ stack, plan }) => ({ first: stack, plan, plans: own.length, accounts }));
  });
}

/** @param {Summary | (Pause & {mayResume?: boolean}) | HeldChange} item */
function attentionRow(item) {
  /** @param {string} address @param {Child} text */
  const name = (address, text) => h("a", { class: "name", href: address, "data-row": true }, text);
  /** @param {string} address @param {string} text */
  const button = (address, text) => h("a", { class: "button", href: address }, text);

  if ("scope" in item) {
    return row(
      badge("paused"),
      scopeLink(item.scope),
      muted(pausedBy(item)),
      item.mayResume && resumeButton(item.scope),
    );
  }
  if ("plan" in item) {
    const { first, plan, plans, accounts } = item;
    const address = href(plans > 1 ? `changes/${plan.change_id}` : `plans/${plan.plan_id}`);
    const where = plans > 1 ? `${count(plans, "plan")} in ${count(accounts, "account")}` : stackName(first);
    return row(badge("awaiting_approval"), name(address, where), muted(plan.summary), button(address, "Review"));
  }
  const address = stackHref(item);
  return row(badges(item), name(address, stackName(item)), stackMessage(item), button(address, "Open"));
}

/** @param {Page} page */
function matrix(page) {
  const none = () => (isFiltered(page) ? "No stack matches." : "No account is configured.");
  const list = longTable({ kind: "matrix results", noun: "account", step: 50, none }, accountRow);
  const drawHead = renderer(list.head, (/** @type {string[]} */ all) => headRow(["Account", ...all.map(familyName)]));
  const map = h("div", { class: "tiles map", "aria-hidden": "true" });
  const drawMap = listRenderer(map, (/** @type {[string, string]} */ [account, worst]) =>
    square(worst, account, href("stacks", { account })),
  );

  const accounts = h("section", { class: "card", "aria-label": "Accounts" }, map, list.node);
  const filters = filterBar(page, (stacks) => {
    accounts.hidden = stacks.length === 0 && searchOf(page).text !== "";
    const families = page.query.kind ? [page.query.kind] : familiesOf(fleet.all);
    const groups = groupByAccount(stacks, isFiltered(page) ? [] : [...fleet.accounts.keys()]);
    map.hidden = groups.length < MAP_FROM;
    drawMap(map.hidden ? [] : groups.map(({ name, worst }) => [name, worst]));
    drawHead(families);
    // Sort only by whether an account needs attention, so that rows do not move as runs start and end.
    const needs = (/** @type {AccountStacks} */ it) => Number(it.stacks.some((stack) => stack.attention));
    const ranked = groups.map((it) => ({ ...it, needs: needs(it), families, account: fleet.accounts.get(it.name) }));
    list.show(ranked.sort((a, b) => b.needs - a.needs));
  });
  return { filters, accounts };
}

/**
 * @param {Summary[]} stacks
 * @param {string[]} also Accounts to list even if they have none of them.
 * @returns {AccountStacks[]}
 */
function groupByAccount(stacks, also) {
  const byAccount = Map.groupBy(stacks, ({ account }) => account);
  return [...new Set([...also, ...byAccount.keys()])].sort().map((name) => {
    const own = byAccount.get(name) ?? [];
    const [worst = "idle"] = own.map(stateOf).sort((a, b) => rankOf(a) - rankOf(b));
    return { name, worst, stacks: own };
  });
}

/** @param {AccountStacks & {families: string[], account: Account | undefined}} group */
function accountRow({ name, stacks, families, account }) {
  const labels = Object.entries(account?.labels ?? {}).map((pair) => h("span", { class: "label" }, pair.join("=")));
  const heading = h(
    "th",
    { scope: "row" },
    h("a", { class: "name", href: href("stacks", { account: name }), "data-row": true }, name),
    h("small", {}, account ? `${account.id} · ${account.region}` : "not configured"),
    labels,
  );
  const cells = families.map((kind) => {
    const own = stacks.filter((stack) => familyOf(stack) === kind);
    if (own.length <= NAMED_UP_TO) return h("td", {}, h("div", { class: "tiles" }, own.map(namedTile)));
    const rest = own.length - TILES_IN_A_CELL;
    if (rest > 0) own.sort((a, b) => rankOf(stateOf(a)) - rankOf(stateOf(b)));
    const more = rest > 0 && h("a", { class: "id", href: href("stacks", { account: name, kind }) }, "+", rest);
    return h("td", {}, h("div", { class: "tiles" }, own.slice(0, TILES_IN_A_CELL).map(tile), more));
  });
  return h("tr", {}, heading, cells);
}

/** @param {Summary} stack */
const namedTile = (stack) => named(tile(stack), decoded(stack.stack.slice(familyOf(stack).length + 1)));
