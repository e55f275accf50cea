// One change: its groups of plans with the odd ones first, its waves, and its result in each account.

import { get } from "../lib/api.js";
import { h, listRenderer, renderer } from "../lib/dom.js";
import { idOf } from "../lib/fleet.js";
import { ago, count, words } from "../lib/format.js";
import { href } from "../lib/page.js";
import { permissions } from "../lib/permissions.js";
import { rankOf } from "../lib/states.js";
import {
  badge,
  card,
  empty,
  facts,
  headRow,
  longTable,
  muted,
  planLink,
  resourceHref,
  row,
  someOf,
  stackLink,
} from "../parts/basics.js";
import { changeList, tally } from "../parts/changes.js";
import { decisionButtons, transition, whyNot } from "../parts/decision.js";
import { rolloutCard, wavesOf } from "../parts/rollout.js";
import { undoButton } from "../parts/undo.js";

/** @typedef {import("../lib/page.js").Page} Page */
/** @typedef {ChangeInStack & {state: string, plan_id?: string | null}} Result */
/** @typedef {PlanGroup & {may: Allowed, decision?: PlanTransition | null, isOnly: boolean}} ShownGroup */

const REFRESH_MS = 700;
const ACCOUNTS_NAMED = 5;
const CHANGES_SHOWN = 50;

/** @param {Page} page @param {string} id */
export function changePage(page, id) {
  page.setTitle("Change");
  const [top, groups, waves] = [
    h("div", { class: "stack" }),
    h("div", { class: "stack" }),
    h("div", { class: "stack" }),
  ];
  const results = longTable(
    { kind: "outcomes", noun: "stack", step: 10, none: () => "It concerns no stack." },
    resultRow,
  );
  results.head.append(headRow(["Result", "Stack", "Detail", ""]));
  const resultsCard = card("Results", results.node);
  /** @type {{change?: ChangeSummary, sent?: UndoPreview, error?: string}} */
  const known = {};
  /** Who has decided each group. @type {Map<string, PlanTransition | null | undefined>} */
  const decisions = new Map();

  const drawTop = renderer(top, (/** @type {Parameters<typeof heading>} */ shown) => heading(...shown));
  const drawGroups = listRenderer(groups, (/** @type {ShownGroup} */ it) => groupCard(it, fetch));
  const drawWaves = renderer(
    waves,
    (/** @type {Parameters<typeof rolloutCard> | undefined} */ it) => it && rolloutCard(...it),
  );
  const show = () => {
    const { change, sent, error } = known;
    const all = change ? resultsOf(change) : [];
    drawTop([id, progressOf(all), sent, change?.event_id, error]);
    resultsCard.hidden = !change;
    if (!change) return;
    const open = change.groups.filter(isPending);
    drawGroups(
      change.groups.map((it) => ({
        ...it,
        may: isPending(it) ? permissions({ group_id: it.group_id }) : {},
        decision: decisions.get(it.group_id),
        isOnly: open.length === 1,
      })),
    );
    const { rollout } = change;
    const hasWaves = all.some((it) => it.wave);
    drawWaves(hasWaves ? [rollout, wavesOf(all), rollout ? permissions({ rollout_id: id }) : {}] : undefined);
    results.show(all);
  };
  const fetch = async () => {
    try {
      known.change = await get(`changes/${encodeURIComponent(id)}`);
      known.error = undefined;
      for (const { group_id, plans } of known.change?.groups ?? []) {
        const decided = plans.find(({ state }) => state && state !== "pending");
        if (!decided || decisions.get(group_id)) continue;
        /** @type {Plan} */
        const plan = await get(`plans/${decided.plan_id}`);
        decisions.set(group_id, plan.approval ?? plan.end);
      }
    } catch (error) {
      known.error = /** @type {Error} */ (error).message;
    }
    show();
  };
  // A dry run, or a change that has altered nothing, has no versions.
  get("undo", { change_id: id }).then(
    (sent) => {
      known.sent = sent;
      show();
    },
    () => {},
  );
  page.watch(show);
  // A dry run's results change no stack, so the fleet says nothing of them.
  const paced = page.paced(REFRESH_MS, () => known.change?.stacks.some((it) => !it.status) ?? false);
  page.reload(paced, fetch, reportError);
  return [top, groups, waves, resultsCard];
}

/** @param {PlanGroup} group */
const isPending = ({ plans }) => plans.some(({ state }) => state === "pending");

/** Each stack's result, the most urgent first. @param {ChangeSummary} change @returns {Result[]} */
function resultsOf({ stacks, groups, rollout }) {
  const plans = new Map(groups.flatMap((group) => group.plans.map((plan) => [idOf(plan), plan])));
  const results = stacks.map((it) => {
    const plan = plans.get(idOf(it));
    const isUnreached = rollout && (it.wave ?? 0) > rollout.wave;
    const isDecided = it.status === "awaiting_approval" && plan?.state && plan.state !== "pending";
    const state = isUnreached ? "not_reached" : isDecided || !it.status ? "queued" : it.status;
    return { ...it, state, plan_id: plan?.plan_id, message: state === it.status ? it.message : null };
  });
  return results.sort((a, b) => rankOf(a.state) - rankOf(b.state));
}

/** @param {Result[]} results @returns {[string, number][]} */
const progressOf = (results) => [...Map.groupBy(results, (it) => it.state)].map(([state, all]) => [state, all.length]);

/**
 * @param {string} id
 * @param {[string, number][]} progress
 * @param {UndoPreview | undefined} sent
 * @param {string | undefined} event
 * @param {string | undefined} error
 */
function heading(id, progress, sent, event, error) {
  const links = sent?.resources.map((it) =>
    h("a", { class: "link", href: resourceHref(it) }, `${it.kind} ${it.name}`, it.account && ` in ${it.account}`),
  );
  const states = progress.map(([state, number]) => badge(state, `${number.toLocaleString("en")} ${words(state)}`));
  const isForgotten = error && sent && !event;
  return [
    h(
      "header",
      { class: "title" },
      h("h1", {}, "Change", h("span", { class: "badges", role: "status" }, states)),
      sent && undoButton(id, true),
    ),
    facts([
      ["Of", links && someOf(links, sent?.total, 2)],
      ["Sent", sent && [ago(sent.at), ` by ${sent.actor}`]],
      ["Event", event && h("code", {}, event)],
      ["Id", h("code", {}, id)],
    ]),
    error &&
      h(
        "p",
        { class: isForgotten ? "muted" : "problem", role: "alert" },
        isForgotten ? "Its results are no longer kept." : error,
      ),
  ];
}

/** @param {ShownGroup} group @param {() => void} after */
function groupCard({ group_id, accounts, message, details, diff, plans, may, decision, isOnly }, after) {
  const pending = plans.filter(({ state }) => state === "pending");
  const where = (/** @type {string[]} */ names) =>
    names.length > 1 ? count(names.length, "account") : String(names[0]);
  const changes = details?.changes ?? [];
  const states = [...Map.groupBy(plans, ({ state }) => state ?? "planned")].map(([state, all]) => {
    const shown = state === "pending" ? "awaiting_approval" : state;
    return badge(shown, all.length < plans.length ? `${all.length} ${words(shown)}` : undefined);
  });
  const links = accounts.map((account) => h("a", { class: "link", href: href("stacks", { account }) }, account));
  const subject = { route: `groups/${group_id}`, changes, omitted: details?.omitted, may, hasShortcuts: isOnly, after };
  const example = (pending[0] ?? plans[0])?.account;
  return h(
    "section",
    { class: "card group", "aria-label": `${count(accounts.length, "account")}, such as ${accounts[0]}` },
    h(
      "header",
      { class: "title" },
      h("h2", {}, count(accounts.length, "account"), states, tally(changes)),
      pending.length > 0 &&
        decisionButtons({ ...subject, where: where([...new Set(pending.map((it) => it.account))]) }),
    ),
    h(
      "div",
      { class: "about" },
      h("p", {}, someOf(links, undefined, ACCOUNTS_NAMED)),
      h("p", {}, decision && pending.length === 0 ? transition(decision) : muted(message)),
      accounts.length > 1 &&
        h("p", {}, muted(`This is the plan of ${example}. The others differ only in their accounts' names and ids.`)),
      whyNot(may),
    ),
    details ? changeList(changes, details, { limit: CHANGES_SHOWN }) : diff ? h("pre", {}, diff) : empty("No changes."),
  );
}

/** @param {Result} result */
const resultRow = (result) =>
  row(
    badge(result.state),
    stackLink(result, true),
    h("span", { class: "muted text" }, result.message),
    result.plan_id && planLink(result.plan_id),
  );
