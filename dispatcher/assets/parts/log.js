// A run's log, line by line as it is written.

import { get, stream } from "../lib/api.js";
import { add, h, replace } from "../lib/dom.js";
import { fleet, idOf } from "../lib/fleet.js";
import { clock } from "../lib/format.js";
import { card, empty, failIn, runLink } from "./basics.js";

/** The browser lays out only the blocks that can be seen, of a log that may have 50,000 lines. */
const LINES_IN_A_BLOCK = 200;

/** @param {string} run @param {AbortSignal} signal */
export function runLog(run, signal) {
  const view = h("div", { class: "log live", role: "log", "aria-label": "Log", tabindex: 0 });
  const ended = new AbortController();
  /** @type {{at: string, text: string}[]} */
  let waiting = [];

  const flush = () => {
    const isFollowing = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
    for (const { at, text } of waiting) {
      const last = view.lastElementChild;
      const block = last && last.childElementCount < LINES_IN_A_BLOCK ? last : view.appendChild(h("div"));
      add(block, h("p", { class: /^error\b/i.test(text) && "problem" }, h("span", {}, clock(at)), text));
    }
    waiting = [];
    if (isFollowing) view.scrollTop = view.scrollHeight;
  };
  const end = () => {
    ended.abort();
    view.classList.remove("live");
  };
  const handlers = {
    line: (/** @type {{at: string, text: string}} */ line) => {
      if (waiting.push(line) === 1) requestAnimationFrame(flush);
    },
    end,
  };
  // EventSource hides the HTTP status, so an ordinary request fetches the error.
  const explain = async (/** @type {boolean} */ wasRefused) => {
    if (!wasRefused) return;
    const error = await get("logs", { of: run }).then(
      () => undefined,
      (problem) => problem,
    );
    const isAboutToBegin = fleet.all.some((it) => it.run_id === run && it.phase === "running");
    if (![400, 403, 404].includes(error?.status) || isAboutToBegin) return;
    end();
    failIn(view)(error);
  };
  stream("logs/stream", { of: run }, AbortSignal.any([signal, ended.signal]), handlers, explain);
  return view;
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
