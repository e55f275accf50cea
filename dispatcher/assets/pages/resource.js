// One resource: what is applied, what is pending, its state in each account, and its versions.

import { get } from "../lib/api.js";
import { add, h, renderer } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { ago, count, pretty, words } from "../lib/format.js";
import { rankOf } from "../lib/states.js";
import {
  badge,
  card,
  changeLink,
  empty,
  facts,
  failIn,
  fold,
  muted,
  planLink,
  row,
  stackLink,
  table,
} from "../parts/basics.js";
import { markedLines } from "../parts/changes.js";
import { undoButton } from "../parts/undo.js";

const STACKS_SHOWN = 10;
const PAST = new Map([
  ["create", "Created"],
  ["update", "Changed"],
  ["delete", "Deleted"],
  ["forget", "Forgotten"],
]);

/** @param {import("../lib/page.js").Page} page @param {string} kind @param {string} name */
export function resourcePage(page, kind, name) {
  page.setTitle(name);
  const { account, record, change } = page.query;
  const [title, body] = [h("header", { class: "title" }), h("div", { class: "stack" })];
  const heading = (/** @type {string[]} */ states) =>
    h(
      "h1",
      {},
      name,
      muted(kind, account && ` in ${account}`),
      states.map((state) => badge(state)),
    );
  const drawTitle = renderer(title, heading);
  const [versions, active] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const drawBody = renderer(body, (/** @type {ResourceDetail} */ it) => [
    facts([["Set", it.set]]),
    record && recordCard(it, record),
    it.pending &&
      card(["Pending", muted("How the newest version differs from the applied one")], markedLines(it.pending.lines)),
    kind === "iam_user" ? accessCard(it) : it.stacks.length > 0 && stacksCard(it.stacks),
  ]);
  const drawVersions = renderer(versions, (/** @type {VersionDetail[]} */ all) => versionsCard(all, change));
  const drawActive = renderer(active, activeCard);

  /** @type {StackRef[]} */
  let stacks = [];
  const fetch = async () => {
    /** @type {ResourceDetail} */
    const detail = await get(`resources/${encodeURIComponent(kind)}/${encodeURIComponent(name)}`, { account });
    stacks = detail.stacks;
    const states = [...new Set(detail.stacks.map((it) => it.state))].sort((a, b) => rankOf(a) - rankOf(b));
    drawTitle(states.length > 0 ? states : ["deleted"]);
    drawBody(detail);
    drawVersions(detail.versions);
    drawActive(detail.active);
  };
  drawTitle([]);
  page.reload(() => [fleet.stacks.size, stacks.map((it) => fleet.stacks.get(idOf(it)))], fetch, failIn(body));
  return [title, body, versions, active];
}

/** @param {ResourceDetail} detail @param {string} label A record set's name and type. */
function recordCard({ active }, label) {
  const records = active?.spec.records ?? (active ? [active.spec] : []);
  const own = records.filter((/** @type {any} */ it) => `${it.name?.replace(/\.$/, "")} ${it.type}` === label);
  const text = own.map((/** @type {unknown} */ it) => pretty(it)).join("\n");
  return card([label, muted("as it is applied")], text ? h("pre", {}, text) : empty("There is no such record set."));
}

/** @param {StackState} it */
const stateCells = (it) => [
  badge(it.state),
  [it.message && muted(it.message), it.plan_id && planLink(it.plan_id, "Review")],
];

/** @param {StackState[]} stacks */
const urgentFirst = (stacks) => stacks.toSorted((a, b) => rankOf(a.state) - rankOf(b.state));

/** @param {StackState[]} stacks */
function stacksCard(stacks) {
  const rows = urgentFirst(stacks).map((it) => row(stackLink(it), ...stateCells(it)));
  return card("State", table(["Stack", "State", "Detail"], rows));
}

/** Where a user has access, and until when. @param {ResourceDetail} detail */
function accessCard({ active, stacks }) {
  /** @type {Map<string, any>} */
  const access = new Map(active?.spec.access?.map((/** @type {any} */ it) => [it.account, it]));
  const hasExpired = (/** @type {any} */ it) => it.expires && Date.parse(it.expires) <= Date.now();
  const rows = urgentFirst(stacks).map((stack) => {
    const own = access.get(stack.account);
    const until = own?.expires
      ? [hasExpired(own) && "expired ", own.expires.slice(0, 10), ", ", ago(own.expires)]
      : "no end";
    return row(stackLink(stack), own ? grants(own) : muted("none"), own && until, ...stateCells(stack));
  });
  const headings = ["Account", "Has", "Until", "State", "Detail"];
  const rest = rows.splice(STACKS_SHOWN);
  return card(
    ["Access", muted(count([...access.values()].filter((it) => !hasExpired(it)).length, "account"))],
    rows.length > 0 ? table(headings, rows) : empty("This user has no access."),
    rest.length > 0 && fold(count(rest.length, "more account"), () => table(headings, rest)),
  );
}

/** @param {any} access One account's entry of a user. */
function grants(access) {
  /** @param {string} noun @param {any[]} [all] */
  const each = (noun, all = []) =>
    all.map((it) => {
      const name = it.name?.iam_policy ?? it.name ?? it.iam_policy ?? it;
      const until = it.expires && [" until ", it.expires.slice(0, 10)];
      return h("span", { class: "label" }, `${noun} ${typeof name === "string" ? name : pretty(name)}`, until);
    });
  const all = [
    ...(access.console ? [h("span", { class: "label" }, "console")] : []),
    ...each("group", access.groups),
    ...each("policy", access.managed_policies),
    ...each("inline policy", access.policies),
    ...each("key", access.access_keys),
  ];
  return all.length > 0 ? all : muted("no permissions");
}

/** @param {VersionDetail[]} versions @param {string | undefined} chosen The change that a search has led to. */
function versionsCard(versions, chosen) {
  const first = versions.find((it) => it.change_id === chosen) ?? versions[0];
  /** @param {VersionDetail} it */
  const item = (it) =>
    h(
      "li",
      { "aria-current": it.change_id === chosen && "true" },
      h(
        "div",
        { class: "title" },
        h(
          "h3",
          {},
          `${PAST.get(it.action)} by ${it.actor}`,
          muted(ago(it.at), it.revision != null && `, revision ${it.revision}`),
          changeLink(it.change_id, "Open the change"),
        ),
        undoButton(it.change_id, it === first),
      ),
      (it.undoes || it.reason) &&
        h("p", {}, it.undoes && ["Undoes ", changeLink(it.undoes, "an earlier change"), it.reason && ": "], it.reason),
      it.decisions.map(({ state, actor, reason }) =>
        h("p", {}, `${words(state)} by ${actor}`, reason && `: ${reason}`),
      ),
      it.action === "create" && it.lines.length > 20
        ? fold("Its first version", () => markedLines(it.lines))
        : markedLines(it.lines),
    );
  const none = empty("No change to it is on record.");
  return card("Versions", versions.length > 0 ? h("ol", { class: "versions" }, versions.map(item)) : none);
}

/** @param {unknown} active */
function activeCard(active) {
  const part = card("Applied version");
  add(
    part,
    active ? fold("Show it whole", () => h("pre", { tabindex: 0 }, pretty(active))) : empty("None is applied."),
  );
  return part;
}
