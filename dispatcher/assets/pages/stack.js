// One stack: its status, desired state, outputs, dependencies and history.

import { get } from "../lib/api.js";
import { add, h, renderer, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago, pretty, words } from "../lib/format.js";
import { decoded, href } from "../lib/page.js";
import { permissions } from "../lib/permissions.js";
import { toneOf } from "../lib/states.js";
import { controlState, controls, overrideButton, reconcileButton } from "../parts/actions.js";
import {
  badge,
  badges,
  card,
  empty,
  facts,
  failIn,
  muted,
  notFound,
  resourceHref,
  resourceLink,
  row,
  runLink,
  someOf,
  stackHref,
  table,
} from "../parts/basics.js";
import { changeList, tally } from "../parts/changes.js";
import { dependencyGraph } from "../parts/graph.js";
import { latestLog } from "../parts/log.js";
import { stackMessage, stackRoute } from "../parts/message.js";
import { pager } from "../parts/pager.js";
import { pauseNotice, pausesOver } from "../parts/pauses.js";
import { reportCard } from "../parts/report.js";
import { historyCard } from "./history.js";

/** @typedef {import("../lib/page.js").Page} Page */

/** @type {[string, string, (page: Page, stack: StackRef) => Child][]} */
const TABS = [
  ["", "Latest run", latestRun],
  ["desired", "Desired state", desiredState],
  ["outputs", "Outputs", outputs],
  ["dependencies", "Dependencies", dependencies],
  ["history", "History", (page, stack) => historyCard(page, idOf(stack), () => summaryOf(stack))],
];

/** @param {StackRef} stack */
const summaryOf = (stack) => fleet.stacks.get(idOf(stack));

/** @param {Page} page @param {StackRef} stack */
export function stackPage(page, stack) {
  page.setTitle(decoded(idOf(stack)));
  const [chosen, , content = latestRun] = TABS.find(([tab]) => tab === (page.query.tab ?? "")) ?? [""];
  if (!summaryOf(stack) && chosen !== "history") {
    page.watch(() => summaryOf(stack) && dispatchEvent(new Event("hashchange")));
    const history = h("a", { class: "link", href: stackHref(stack, "history") }, "history");
    return notFound(
      "No such stack",
      `There is no stack ${decoded(idOf(stack))} that you may see. If it was deleted, it still has its `,
      history,
      ".",
    );
  }
  const tabs = TABS.map(([tab, label]) =>
    h("a", { href: stackHref(stack, tab), "aria-current": tab === chosen && "page" }, label),
  );
  const top = h("div", { class: "stack" });
  const draw = renderer(top, (/** @type {[Summary | undefined, Pause[], Allowed]} */ shown) =>
    heading(stack, ...shown),
  );
  page.watch(() => draw([summaryOf(stack), pausesOver(idOf(stack)), permissions({ scope: idOf(stack) })]));
  return [top, h("nav", { class: "tabs", "aria-label": "About this stack" }, tabs), content(page, stack)];
}

/** @param {StackRef} stack @param {Summary | undefined} summary @param {Pause[]} pauses @param {Allowed} may */
function heading({ account, stack }, summary, pauses, may) {
  const owner = h("a", { class: "link", href: href("stacks", { account }) }, account);
  const name = h("span", {}, owner, muted(" / "), decoded(stack));
  // A deleted stack has no summary, but still has its history.
  if (!summary) return h("header", { class: "title" }, h("h1", {}, name));

  const { status = "", reason, message, held = [] } = summary;
  const isUneventful = toneOf(status) === "good" || status === "awaiting_approval";
  return [
    h("header", { class: "title" }, h("h1", {}, name, badges(summary)), actions(summary, may)),
    pauses.map(pauseNotice),
    held.map((plan) =>
      h(
        "div",
        { class: "notice held" },
        h("p", {}, h("b", {}, "A plan awaits approval: "), plan.summary),
        h("a", { class: "button", href: href(`plans/${plan.plan_id}`), "data-row": true }, "Review"),
      ),
    ),
    message &&
      !isUneventful &&
      h(
        "div",
        { class: `notice ${toneOf(status)}` },
        h("div", {}, h("b", {}, `${words(reason ?? status)}: `), stackMessage(summary)),
      ),
  ];
}

/** @param {Summary} summary @param {Allowed} may */
function actions(summary, may) {
  const scope = idOf(summary);
  const needsRepair = [summary.health, summary.status].some((it) => it === "drifted" || it === "failed");
  return [
    may.override?.allowed && summary.frozen && overrideButton(scope),
    may.repair?.allowed && needsRepair && reconcileButton(scope, true),
    may.check?.allowed && reconcileButton(scope, false),
    controls(scope, may, controlState(scope, [summary])),
  ];
}

/**
 * A part of the page that is drawn from the stack's details, and again when the stack changes.
 * @param {Page} page
 * @param {StackRef} stack
 * @param {(detail: StackDetail) => Child | Promise<Child>} draw
 * @param {() => unknown} [changeKey] Another value whose change triggers a fetch.
 */
function detailed(page, stack, draw, changeKey) {
  const part = h("div", { class: "stack" });
  const fetch = async () => replace(part, await draw(await get(stackRoute(stack))));
  page.reload(() => [summaryOf(stack), changeKey?.()], fetch, failIn(part));
  return part;
}

/** @param {Page} page @param {StackRef} stack */
function latestRun(page, stack) {
  const stackStatus = detailed(page, stack, async (detail) => [
    statusFacts(detail),
    failuresCard(detail.health),
    await driftCard(detail),
    detail.result && reportCard(detail.result, ["Last changes", runLink(detail.result.run_id)]),
    detail.expiring.length > 0 &&
      card(
        "Expiring",
        table(
          ["When", "Resource", "What"],
          detail.expiring.map((it) => row(ago(it.at), resourceLink(it.resource), it.what)),
        ),
      ),
  ]);
  return [stackStatus, latestLog(page, stack)];
}

/** @param {StackDetail} detail */
function statusFacts({ health, last_run, last_check, next_check, generation, note }) {
  /** @param {string} state @param {string} at @param {string} run */
  const ended = (state, at, run) => [words(state), " ", ago(at), " ", runLink(run)];
  return facts([
    ["Health", [words(health.status), health.since && [", changed ", ago(health.since)]]],
    ["Last run", last_run ? ended(last_run.outcome, last_run.ended, last_run.run_id) : "none"],
    ["Last drift check", last_check ? ended(last_check.status, last_check.at, last_check.run_id) : "never"],
    ["Next check", next_check && ago(next_check)],
    ["Generation", generation],
    ["Waiting for", note],
  ]);
}

/** @param {Health} health */
function failuresCard({ failures }) {
  const rows = failures.map((it) =>
    row(
      it.resources.length > 0 ? someOf(it.resources.map(resourceLink)) : "the whole stack",
      h("pre", {}, it.message),
      runLink(it.run_id),
    ),
  );
  return rows.length > 0 && card("Failures", table(["Resources", "Error", ""], rows));
}

/** @param {StackDetail} detail The attributes come from the last check's report, while that is kept. */
async function driftCard({ health: { drift }, last_check }) {
  if (drift.length === 0) return null;
  /** @type {RunReport | null} */
  const report = last_check && (await get(`runs/${last_check.run_id}`).catch(() => null));
  const repairs = drift.filter((it) => !it.undeclared_in);
  const undeclared = drift.filter((it) => it.undeclared_in).map((it) => h("li", {}, h("code", {}, it.address)));
  return [
    repairs.length > 0 &&
      card(["A repair would make", tally(repairs)], changeList(repairs, report?.details, { limit: 8 })),
    undeclared.length > 0 && card(["Added by hand, and left by a repair"], h("ul", {}, undeclared)),
  ];
}

/** @param {Page} page @param {StackRef} stack */
function outputs(page, stack) {
  return detailed(page, stack, ({ result }) => {
    const rows = Object.entries(result?.outputs ?? {}).map(([name, value]) =>
      row(h("code", {}, name), h("pre", {}, typeof value === "string" ? value : pretty(value))),
    );
    const none = empty("The last run had no outputs. Sensitive ones are never shown.");
    return h("section", { class: "card" }, rows.length > 0 ? table(["Output", "Value"], rows, "outputs") : none);
  });
}

/** @param {Page} page @param {StackRef} stack */
function dependencies(page, stack) {
  /** @type {StackRef[]} */
  let related = [];
  /** @param {StackDetail} detail */
  const draw = ({ graph }) => {
    related = graph.nodes;
    return card(
      ["Dependencies", muted("Each stack depends on those to its left")],
      dependencyGraph(graph, idOf(stack)),
    );
  };
  return detailed(page, stack, draw, () => related.map(summaryOf));
}

/** @param {Page} page @param {StackRef} stack */
function desiredState(page, stack) {
  const list = h("div");
  const changeKey = () => [summaryOf(stack)?.generation, summaryOf(stack)?.phase];
  const source = { route: "resources", query: { stack: idOf(stack) }, changeKey, none: "This stack has no resources." };

  /** @param {Desired} desired */
  const draw = ({ kind, name, revision, stored, sent_by, resource, pending, stopped }) => {
    const origin = [
      revision != null && `revision ${revision}, `,
      sent_by.length > 0 && `sent by ${sent_by.join(", ")} `,
      stored && ago(stored),
    ];
    const summary = h(
      "summary",
      { "data-row": true },
      h("span", { class: "label" }, kind),
      h("b", {}, name),
      !resource && h("span", { class: "badge bad" }, "to be deleted"),
      (stopped || pending) && badge(stopped ?? "not_applied_yet"),
      muted(origin),
    );
    // A zone can have 50,000 records, so its text is made only when it is opened.
    const link = h(
      "a",
      { class: "link", href: resourceHref({ kind, name, account: stack.account }) },
      "What is applied, and its versions",
    );
    const fill = () =>
      details.childElementCount === 1 &&
      add(details, [h("p", { class: "note" }, link), Boolean(resource) && h("pre", { tabindex: 0 }, pretty(resource))]);
    const details = h("details", { ontoggle: fill }, summary);
    queueMicrotask(() => details.toggleAttribute("open", list.childElementCount <= 3));
    return details;
  };
  return h("section", { class: "card" }, list, pager(page, source, list, draw));
}
