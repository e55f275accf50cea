// The small pieces that every page is made of.

import { add, h, listRenderer, replace } from "../lib/dom.js";
import { idOf } from "../lib/fleet.js";
import { count, words } from "../lib/format.js";
import { decoded, href } from "../lib/page.js";
import { stateOf, statesOf, toneOf } from "../lib/states.js";

/** @param {string} state */
export const badge = (state, text = words(state)) => h("span", { class: `badge ${toneOf(state)}` }, text);

/** @param {Child[]} text */
export const empty = (...text) => h("p", { class: "empty" }, text);

/** @param {Child[]} text */
export const muted = (...text) => h("span", { class: "muted" }, text);

/** @param {Element} parent Shows an error there. */
export const failIn = (parent) => (/** @type {Error} */ error) =>
  replace(parent, h("p", { class: "empty problem", role: "alert" }, error.message));

/** @param {Child} title @param {Child[]} content */
export const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);

/** @param {StackRef} stack @param {string} [tab] */
export const stackHref = (stack, tab) => href(`stacks/${idOf(stack)}`, { tab });

/** @param {StackRef} stack */
export const stackName = ({ account, stack }) => [muted(`${account}/`), decoded(stack)];

/** @param {StackRef} stack @param {boolean} [isRow] Whether `j` and `k` stop at it. */
export const stackLink = (stack, isRow = false) =>
  h("a", { class: "name", href: stackHref(stack), "data-row": isRow }, stackName(stack));

/** @param {Summary} stack */
export const badges = (stack) =>
  h(
    "span",
    { class: "badges" },
    statesOf(stack).map((state) => badge(state)),
  );

// A link shows no part of an id, since a part could not be pasted anywhere. Its page has the whole id.

/** @param {string} id */
export const runLink = (id, text = "run") => h("a", { class: "link", href: href(`runs/${id}`) }, text);

/** @param {string} id */
export const planLink = (id, text = "plan") => h("a", { class: "link", href: href(`plans/${id}`) }, text);

/** @param {string} id */
export const changeLink = (id, text = "change") => h("a", { class: "link", href: href(`changes/${id}`) }, text);

/** @param {{kind: string, name: string, account?: string}} resource @param {Record<string, string | undefined>} [query] */
export const resourceHref = ({ kind, name, account }, query) =>
  href(`resources/${kind}/${name}`, { account: kind === "iam_user" ? undefined : account, ...query });

/** @param {string} key As in `iam_user/ann` or `iam_role/prod/deploy`. */
export function resourceLink(key) {
  const [kind = "", ...rest] = key.split("/");
  const account = kind === "iam_user" ? undefined : rest.shift();
  return h("a", { class: "link", href: resourceHref({ kind, account, name: rest.join("/") }) }, key);
}

/**
 * A part that is built only when it is opened.
 * @param {Child} summary
 * @param {() => Child | Promise<Child>} content
 */
export function fold(summary, content) {
  const details = h("details", {}, h("summary", {}, summary));
  const fill = async () => add(details, await Promise.resolve(content()).catch((error) => empty(error.message)));
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

/** The first few of some items, and a button for the rest. @param {Child[]} items @param {number} [total] */
export function someOf(items, total = items.length, shown = 1) {
  const joined = (/** @type {Child[]} */ some) => some.map((item, index) => [index > 0 && ", ", item]);
  const unnamed = total - items.length;
  const showAll = () => {
    replace(list, joined(items), unnamed > 0 && muted(" and ", unnamed, " more"));
    list.querySelector("a")?.focus();
  };
  const more = h("button", { class: "quiet", onclick: showAll }, "and ", total - shown, " more");
  const list = h("span", {}, joined(items.slice(0, shown)), items.length > shown && more);
  return list;
}

/** @param {string} title @param {Child[]} advice */
export const notFound = (title, ...advice) => [
  h("h1", {}, title),
  h("p", {}, advice, " ", h("a", { class: "link", href: href("stacks") }, "See all stacks"), "."),
];

/**
 * A stack as a small square. A symbol repeats the meaning of the colour.
 * @param {Summary} stack
 */
export const tile = (stack) => square(stateOf(stack), idOf(stack), stackHref(stack));

/** @param {string} state @param {string} name @param {string} address */
export function square(state, name, address) {
  const title = `${name}: ${words(state)}`;
  return h("a", { class: `tile ${toneOf(state)}`, href: address, title, "aria-label": title, tabindex: -1 });
}

/** @param {HTMLAnchorElement} square @param {string} name Shown beside the square, with the same link. */
export const named = (square, name) =>
  h("span", { class: "named" }, square, name && h("a", { href: square.getAttribute("href"), tabindex: -1 }, name));

/** @param {[string, Child][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  if (given.length === 0) return null;
  return h(
    "dl",
    { class: "facts" },
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** @param {Child[]} cells */
export const row = (...cells) =>
  h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );

/** @param {string[]} headings */
export const headRow = (headings) =>
  h(
    "tr",
    {},
    headings.map((text) => h("th", { scope: "col" }, text || h("span", { class: "unseen" }, "Links"))),
  );

/** @param {string[]} headings @param {Child} rows @param {string} [kind] */
export const table = (headings, rows, kind) =>
  h("table", { class: kind }, h("thead", {}, headRow(headings)), h("tbody", {}, rows));

/**
 * A live table that draws only its first rows until it is asked for more, so that its cost does
 * not grow with the fleet.
 * @template T
 * @param {{kind: string, noun: string, step: number, none: () => string}} options
 * @param {(item: T) => Element} draw
 */
export function longTable({ kind, noun, step, none }, draw) {
  const [head, body, foot] = [h("thead"), h("tbody"), h("div", { class: "foot" })];
  const drawRows = listRenderer(body, draw);
  let limit = step;
  let footed = "";

  /** @param {T[]} items */
  const show = (items) => {
    drawRows(items.slice(0, limit));
    head.hidden = items.length === 0;
    more.onclick = () => {
      limit += Math.max(step, 100);
      show(items);
    };
    const text = items.length === 0 ? none() : `${limit.toLocaleString("en")} of ${count(items.length, noun)}`;
    const hasMore = items.length > limit;
    foot.hidden = items.length > 0 && !hasMore;
    if (text !== footed) replace(foot, muted(text), hasMore && more);
    footed = text;
  };
  const more = h("button", {}, "Show more");
  return { node: h("div", { class: "scroll" }, h("table", { class: kind }, head, body), foot), head, show };
}
