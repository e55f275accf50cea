// The fleet at a glance: what needs attention, the load, and a table of accounts by kind.

import { h, listRenderer, renderer } from "../lib/dom.js";
import { fleet } from "../lib/fleet.js";
import { ago, count, short, words } from "../lib/format.js";
import { decoded, href } from "../lib/page.js";
import { attentionStateOf, familiesOf, familyName, familyOf, rankOf, stateOf } from "../lib/states.js";
import { pauseButton, resumeButton } from "../parts/actions.js";
import {
  badge,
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
import { filterBar, isFiltered } from "../parts/filters.js";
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
  const drawTitle = renderer(title, (/** @type {[number, number, boolean]} */ [accounts, stacks, isPaused]) => [
    h("h1", {}, "Overview", muted(`${count(accounts, "account")}, ${count(stacks, "stack")}`)),
    !isPaused && fleet.may("approver") && pauseButton("*"),
  ]);
  page.watch(() => drawTitle([fleet.accounts.size, fleet.stacks.size, fleet.pauses.some((it) => it.scope === "*")]));
  return [title, attention(page), loadCharts(page), matrix(page)];
}

/** @param {Page} page */
function attention(page) {
  const number = h("span", { class: "count" });
  const none = () => "Nothing. No plan is held, and no stack has failed or drifted.";
  const list = longTable({ kind: "attention", noun: "item", step: 6, none }, attentionRow);
  page.watch(() => {
    const rank = (/** @type {Summary} */ stack) => (stack.plans?.length ? -1 : rankOf(attentionStateOf(stack)));
    const stacks = fleet.all.filter((stack) => stack.attention).sort((a, b) => rank(a) - rank(b));
    const halted = fleet.rollouts.filter(({ state }) => state === "halted").map((it) => ({ ...it, waves: [] }));
    const items = [...fleet.warnings.map((warning) => ({ warning })), ...fleet.pauses, ...halted, ...stacks];
    list.show(items);
    number.textContent = items.length > 0 ? items.length.toLocaleString("en") : "";
    page.setTitle(items.length > 0 ? `(${items.length}) Overview` : "Overview");
  });
  return card(["Needs attention", number], list.node);
}

/** @param {Summary | Pause | Rollout | {warning: string}} item */
function attentionRow(item) {
  /** @param {string} address @param {Child} text */
  const name = (address, text) => h("a", { class: "name", href: address, "data-row": true }, text);
  /** @param {string} address @param {string} text */
  const button = (address, text) => h("a", { class: "button", href: address }, text);

  if ("warning" in item) return row(badge("failed"), "Configuration", item.warning, "");
  if ("scope" in item) {
    const text = [`by ${item.actor}, `, ago(item.since), item.reason && `: ${item.reason}`];
    return row(badge("paused"), scopeLink(item.scope), muted(text), fleet.may("approver") && resumeButton(item.scope));
  }
  if ("rollout_id" in item) {
    const address = href("rollouts");
    const title = name(address, `rollout ${short(item.rollout_id)}`);
    return row(badge("halted"), title, muted(item.cause), button(address, "Open"));
  }
  const plan = item.plans?.[0];
  const address = plan ? href(`plans/${plan}`) : stackHref(item);
  const why = h("span", { class: "muted", title: item.message }, item.message ?? words(item.reason ?? ""));
  return row(
    badge(attentionStateOf(item)),
    name(address, stackName(item)),
    why,
    button(address, plan ? "Review" : "Open"),
  );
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

  const filters = filterBar(page, (stacks) => {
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
  return h("section", { class: "card", "aria-label": "Accounts" }, filters, map, list.node);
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
