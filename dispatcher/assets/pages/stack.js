// One stack: its status, desired state, outputs, dependencies and history.

import { get } from "../lib/api.js";
import { add, h, renderer, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago, pretty, short, words } from "../lib/format.js";
import { decoded, href } from "../lib/page.js";
import { stateOf, toneOf } from "../lib/states.js";
import { cancelButton, overrideButton, pauseButton, reconcileButton, resumeButton } from "../parts/actions.js";
import { badge, card, empty, facts, failIn, muted, row, runLink, stackHref, table } from "../parts/basics.js";
import { dependencyGraph } from "../parts/graph.js";
import { latestLog } from "../parts/log.js";
import { pager } from "../parts/pager.js";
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
  const tabs = TABS.map(([tab, label]) =>
    h("a", { href: stackHref(stack, tab), "aria-current": tab === chosen && "page" }, label),
  );
  const top = h("div", { class: "stack" });
  const draw = renderer(top, (/** @type {[Summary | undefined, Pause[]]} */ [summary]) => heading(stack, summary));
  page.watch(() => draw([summaryOf(stack), fleet.pauses]));
  return [top, h("nav", { class: "tabs", "aria-label": "About this stack" }, tabs), content(page, stack)];
}

/** @param {StackRef} stack @param {Summary | undefined} summary */
function heading({ account, stack }, summary) {
  const owner = h("a", { class: "muted", href: href("stacks", { account }) }, account);
  const name = h("span", {}, owner, muted(" / "), decoded(stack));
  if (!summary) return h("header", { class: "title" }, h("h1", {}, name));

  const { status = "", reason, message, plans = [] } = summary;
  const isUneventful = toneOf(status) === "good" || status === "awaiting_approval";
  return [
    h("header", { class: "title" }, h("h1", {}, name, badge(stateOf(summary))), actions(summary)),
    plans.map((plan) =>
      h(
        "div",
        { class: "notice held" },
        h("p", {}, h("b", {}, `Plan ${short(plan)} awaits approval. `), status === "awaiting_approval" && message),
        h("a", { class: "button", href: href(`plans/${plan}`), "data-row": true }, "Review"),
      ),
    ),
    message &&
      !isUneventful &&
      h("div", { class: `notice ${toneOf(status)}` }, h("p", {}, h("b", {}, `${words(reason ?? status)}: `), message)),
  ];
}

/** @param {Summary} summary */
function actions(summary) {
  const scope = idOf(summary);
  const isApprover = fleet.may("approver", summary.account);
  const isAdmin = fleet.may("admin", summary.account);
  const hasWork = summary.phase !== "idle" || summary.status === "waiting";
  return [
    isAdmin && summary.frozen && overrideButton(scope),
    isApprover && summary.status === "drifted" && reconcileButton(scope, true),
    isApprover && reconcileButton(scope, false),
    isApprover && (fleet.pauses.some((it) => it.scope === scope) ? resumeButton(scope) : pauseButton(scope)),
    isApprover && hasWork && cancelButton(scope),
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
  const route = `stacks/${encodeURIComponent(stack.account)}/${encodeURIComponent(stack.stack)}`;
  const fetch = async () => replace(part, await draw(await get(route)));
  page.reload(() => [summaryOf(stack), changeKey?.()], fetch, failIn(part));
  return part;
}

/** @param {Page} page @param {StackRef} stack */
function latestRun(page, stack) {
  const stackStatus = detailed(page, stack, async ({ generation, note, last_check, next_check, expiring, result }) => [
    facts([
      ["Generation", generation],
      ["Waiting for", note],
      ["Last drift check", last_check ? [ago(last_check.at), " ", runLink(last_check.run_id)] : "never"],
      ["Next check", next_check && ago(next_check)],
    ]),
    last_check?.status === "drifted" && (await driftCard(last_check.run_id)),
    result && reportCard(result, ["Last changes", runLink(result.run_id)]),
    expiring.length > 0 &&
      card(
        "Expiring",
        table(
          ["When", "Resource", "What"],
          expiring.map((it) => row(ago(it.at), it.resource, it.what)),
        ),
      ),
  ]);
  return [stackStatus, latestLog(page, stack)];
}

/** @param {string} run A drift check. Its report is gone after `retention.runs`. */
const driftCard = (run) =>
  get(`runs/${run}`).then(
    (report) => reportCard(report, ["A repair would make", runLink(run)]),
    () => null,
  );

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
  const draw = ({ kind, name, revision, stored, sent_by, resource }) => {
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
      muted(origin),
    );
    // A zone can have 50,000 records, so its text is made only when it is opened.
    const fill = () => details.childElementCount === 1 && add(details, h("pre", {}, pretty(resource)));
    const details = h("details", { ontoggle: Boolean(resource) && fill }, summary);
    queueMicrotask(() => details.toggleAttribute("open", list.childElementCount <= 3));
    return details;
  };
  return h("section", { class: "card" }, list, pager(page, source, list, draw));
}
