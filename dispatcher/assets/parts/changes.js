// A plan, object by object and attribute by attribute.

import { h } from "../lib/dom.js";
import { empty } from "./basics.js";

const SIGNS = new Map([
  ["delete", "−"],
  ["replace", "±"],
  ["forget", "."],
  ["update", "~"],
  ["create", "+"],
  ["import", "←"],
  ["move", "→"],
  ["invoke", "!"],
]);
const ORDER = [...SIGNS.keys()];
/** Splits `old → new`. Values are JSON or a remark in brackets, so an arrow inside a string is skipped. */
const OLD_AND_NEW = /^((?:"(?:[^"\\]|\\.)*"|[^"→])*) → (.*)$/;

/** Ends the first line of a change that was not made, as in `(held)`. */
const REMARK = / \([a-z, ]+\)$/;

/** @param {Change} change */
const nameOf = ({ action, address }) => `${action} ${address}`;

/**
 * As in "2 delete, 1 held".
 * @param {Change[]} changes
 * @param {Change[]} [held] Those that were not applied, which are counted apart.
 */
export function tally(changes, held = []) {
  const heldNames = new Set(held.map(nameOf));
  const made = changes.filter((change) => !heldNames.has(nameOf(change)));
  const byAction = Map.groupBy(inOrder(made), ({ action }) => action);
  const parts = [...byAction].map(([action, all]) => h("span", { class: action }, all.length, ` ${action}`));
  return h("span", { class: "tally" }, parts, held.length > 0 && h("span", { class: "held" }, held.length, " held"));
}

/**
 * @param {Change[]} changes
 * @param {string | null | undefined} diff It may be cut off, so `changes` says what is listed.
 * @param {Change[]} [held] Those that were not applied.
 */
export function changeList(changes, diff, held = []) {
  if (changes.length === 0) return empty("No changes.");
  const attributes = attributesIn(diff ?? "");
  const heldNames = new Set(held.map(nameOf));
  const items = inOrder(changes).map(({ address, action }) => {
    const heading = h(
      "h3",
      {},
      h("span", { class: `action ${action}` }, `${SIGNS.get(action) ?? ""} ${action}`),
      h("code", {}, address),
      heldNames.has(nameOf({ action, address })) && h("span", { class: "badge held" }, "held"),
    );
    const lines = attributes.get(nameOf({ action, address }))?.map(attribute);
    return h("li", {}, heading, lines && h("dl", {}, lines));
  });
  const isCut = diff?.endsWith("… and more\n");
  return [h("ul", { class: "changes" }, items), isCut && empty("The plan is too long to show every attribute.")];
}

/** @param {Change[]} changes Sorted with destructive changes first. */
const inOrder = (changes) => changes.toSorted((a, b) => ORDER.indexOf(a.action) - ORDER.indexOf(b.action));

/** @param {string} diff The indented lines, under the `<action> <address>` that they follow. */
function attributesIn(diff) {
  /** @type {Map<string, string[]>} */
  const found = new Map();
  let object = "";
  for (const line of diff.split("\n")) {
    if (!line.startsWith(" ")) object = nameIn(line);
    else if (!found.get(object)?.push(line.trim())) found.set(object, [line.trim()]);
  }
  return found;
}

/** @param {string} heading The first line of a change, as in `+ create the output url (held)`. */
const nameIn = (heading) =>
  heading
    .slice(heading.indexOf(" ") + 1)
    .replace(REMARK, "")
    .replace(" the output ", " output.");

/** @param {string} line */
function attribute(line) {
  const [name, ...rest] = line.split(": ");
  const value = rest.join(": ");
  const [, old, next] = OLD_AND_NEW.exec(value) ?? [];
  return [h("dt", {}, name), h("dd", {}, old ? [h("del", {}, old), " → ", h("ins", {}, next)] : value)];
}
