// What is wrong with the whole fleet. It stands at the top of every page.

import { h, renderer } from "../lib/dom.js";
import { fleet } from "../lib/fleet.js";
import { count } from "../lib/format.js";
import { href } from "../lib/page.js";

/** @typedef {{tone: string, title: string, text: string, link?: string}} Alarm */

const TITLES = new Map([
  ["workers", "No worker"],
  ["broker", "No RabbitMQ"],
  ["bucket", "No bucket"],
  ["redis", "No Redis"],
]);
const ROLLOUTS_NAMED = 3;

/** @returns {Alarm[]} */
export function alarms() {
  if (fleet.lost) return [{ tone: "bad", title: "Not live", text: fleet.lost }];
  const queued = fleet.all.filter(({ phase }) => phase === "due" || phase === "queued").length;
  const waiting = queued > 0 ? ` ${count(queued, "stack")} ${queued === 1 ? "is" : "are"} queued.` : "";
  const stuck = fleet.rollouts.filter(({ state }) => state === "halted" || state === "stalled");
  const more = stuck.length - ROLLOUTS_NAMED;
  return [
    ...fleet.outages.map(({ of, message }) => ({
      tone: "bad",
      title: TITLES.get(of) ?? "Outage",
      text: message + (of === "workers" ? waiting : ""),
    })),
    ...fleet.warnings.map((text) => ({ tone: "bad", title: "Configuration", text })),
    ...stuck.slice(0, ROLLOUTS_NAMED).map(({ state, actor, cause, rollout_id }) => ({
      tone: state === "halted" ? "bad" : "held",
      title: `Rollout ${state}`,
      text: `${cause} (sent by ${actor})`,
      link: href(`changes/${rollout_id}`),
    })),
    ...(more > 0 ? [{ tone: "held", title: "Rollouts", text: `${more} more are stuck.`, link: href("changes") }] : []),
  ];
}

/** @param {Element} parent */
export function showAlarms(parent) {
  const draw = renderer(parent, (/** @type {Alarm[]} */ all) =>
    all.map(({ tone, title, text, link }) =>
      h(
        "div",
        { class: `notice ${tone}` },
        h("p", {}, h("b", {}, `${title}: `), text),
        link && h("a", { class: "button", href: link }, "Open"),
      ),
    ),
  );
  fleet.addEventListener("change", () => draw(alarms()));
}
