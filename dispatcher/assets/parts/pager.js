// One of the API's paged lists, fetched a page at a time on request.

import { get } from "../lib/api.js";
import { h, listRenderer, replace } from "../lib/dom.js";
import { failIn, muted } from "./basics.js";

/**
 * @template T
 * @param {import("../lib/page.js").Page} page
 * @param {object} source
 * @param {string} source.route
 * @param {import("../lib/api.js").Query} source.query
 * @param {() => unknown} source.changeKey The list is fetched again when this value changes.
 * @param {string} source.none
 * @param {Element} list
 * @param {(item: T) => Element} draw
 * @returns The list's foot.
 */
export function pager(page, { route, query, changeKey, none }, list, draw) {
  const foot = h("div", { class: "foot" });
  const drawItems = listRenderer(list, draw);
  let pages = 1;

  const fetch = async () => {
    /** @type {Paged<T>} */
    let { items, next } = await get(route, query);
    for (let fetched = 1; next && fetched < pages; fetched++) {
      /** @type {Paged<T>} */
      const further = await get(route, { ...query, after: next });
      [items, next] = [items.concat(further.items), further.next];
    }
    drawItems(items);
    const more = () => {
      pages += 1;
      fetch().catch(fail);
    };
    foot.hidden = items.length > 0 && !next;
    replace(foot, next ? h("button", { onclick: more }, "Show more") : muted(none));
  };
  const fail = (/** @type {Error} */ error) => {
    foot.hidden = false;
    failIn(foot)(error);
  };
  page.reload(changeKey, fetch, fail);
  return foot;
}
