// A run's log, line by line as it is written. It is polled, so that no tab keeps a connection for it.

import { get, Problem } from "../lib/api.js";
import { add, h, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { clock } from "../lib/format.js";
import { pause } from "../lib/page.js";
import { card, empty, failIn, runLink } from "./basics.js";

/** The browser lays out only the blocks that can be seen, of a log that may have 50,000 lines. */
const LINES_IN_A_BLOCK = 200;
const [POLL_MS, RETRY_MS] = [400, 2000];

/** @param {string} run @param {AbortSignal} signal */
export function runLog(run, signal) {
  const view = h("div", { class: "log live", role: "log", "aria-label": "Log", tabindex: 0 });
  const trouble = h("div");

  /** @param {{at: string, text: string}[]} lines */
  const append = (lines) => {
    const isFollowing = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
    for (const { at, text } of lines) {
      const last = view.lastElementChild;
      const block = last && last.childElementCount < LINES_IN_A_BLOCK ? last : view.appendChild(h("div"));
      add(block, h("p", { class: /^error\b/i.test(text) && "problem" }, h("span", {}, clock(at)), text));
    }
    if (isFollowing) view.scrollTop = view.scrollHeight;
  };
  const follow = async () => {
    for (let skip = 0; !signal.aborted; ) {
      try {
        const { lines, live } = await get("logs", { of: run, skip });
        replace(trouble);
        append(lines);
        skip += lines.length;
        if (!live) break;
        await pause(POLL_MS);
      } catch (error) {
        const status = error instanceof Problem ? error.status : 0;
        const isAboutToBegin = fleet.all.some((it) => it.run_id === run && it.phase === "running");
        if (status !== 404) failIn(trouble)(/** @type {Error} */ (error));
        else if (!isAboutToBegin) replace(trouble, empty("No log is kept. A run that found nothing to do has none."));
        if ([400, 403, 404].includes(status) && !isAboutToBegin) break;
        await pause(isAboutToBegin ? POLL_MS : RETRY_MS);
      }
    }
    view.classList.remove("live");
    view.hidden = view.childElementCount === 0;
  };
  follow();
  return [trouble, view];
}

/**
 * The log of whichever run is the stack's latest.
 * @param {import("../lib/page.js").Page} page
 * @param {StackRef} stack
 */
export function latestLog(page, stack) {
  const [link, body] = [h("span"), h("div", {}, empty("This stack has not run yet."))];
  /** @type {string | undefined} */
  let shown;
  let reading = new AbortController();
  page.watch(() => {
    const run = fleet.stacks.get(idOf(stack))?.run_id;
    if (!run || run === shown) return;
    shown = run;
    reading.abort();
    reading = new AbortController();
    replace(link, runLink(run));
    replace(body, runLog(run, AbortSignal.any([page.signal, reading.signal])));
  });
  return card(["Latest log", link], body);
}
