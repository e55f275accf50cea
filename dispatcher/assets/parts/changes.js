// A plan, object by object and attribute by attribute.

import { add, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { empty, muted } from "./basics.js";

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
 * @param {PlanDetails | null | undefined} details It may lack some changes, so `changes` says what is listed.
 * @param {{held?: Change[], limit?: number}} [options] `limit` is how many are shown before a click.
 */
export function changeList(changes, details, { held = [], limit = Infinity } = {}) {
  const notes = details?.notes?.map((note) => h("p", { class: "note" }, note));
  if (changes.length === 0) return [notes, empty("No changes.")];
  const known = new Map(details?.changes.map((it) => [nameOf(it), it]));
  const heldNames = new Set(held.map(nameOf));
  /** @param {Change} change */
  const item = (change) => changeItem(known.get(nameOf(change)) ?? change, heldNames.has(nameOf(change)));
  const all = inOrder(changes);
  const list = h("ul", { class: "changes" }, all.slice(0, limit).map(item));
  const showRest = () => {
    add(list, all.slice(limit).map(item));
    foot.remove();
  };
  const foot = h(
    "div",
    { class: "foot" },
    h("button", { type: "button", onclick: showRest }, `Show all ${all.length} changes`),
  );
  const cut = details?.omitted
    ? `The plan is too large to show the attributes of ${count(details.omitted, "change")}.`
    : "";
  return [notes, list, all.length > limit && foot, cut && empty(cut)];
}

/** Why the changes of a plan are held, each reason once. @param {PlanDetails | null | undefined} details */
export const whyHeld = (details) => [...new Set(details?.changes.flatMap((it) => it.held_because ?? []))].join("; ");

/** @param {ChangeDetail} change @param {boolean} isHeld */
function changeItem({ action, address, moved_from, reason, remark, attributes = [] }, isHeld) {
  const state = isHeld ? "held" : remark;
  const heading = h(
    "h3",
    {},
    h("span", { class: `action ${action}` }, `${SIGNS.get(action) ?? ""} ${action}`),
    h("code", {}, moved_from ? `${moved_from} → ${address}` : address),
    state && h("span", { class: "badge held" }, state),
  );
  return h(
    "li",
    {},
    heading,
    reason && h("p", { class: "reason" }, `Because ${reason}.`),
    attributes.length > 0 && h("dl", {}, attributes.map(attribute)),
  );
}

/** Sorted with destructive changes first, and outputs last. @param {Change[]} changes */
function inOrder(changes) {
  const rank = (/** @type {Change} */ it) => ORDER.indexOf(it.action) + (it.address.startsWith("output.") ? 10 : 0);
  return changes.toSorted((a, b) => rank(a) - rank(b));
}

/** @param {AttributeChange} change */
function attribute({ name, before, after, lines }) {
  const values = before && after ? [h("del", {}, before), " → ", h("ins", {}, after)] : (before ?? after);
  return [h("dt", {}, name), h("dd", {}, lines ? markedLines(lines) : values)];
}

/** A document or a long text, with the changed lines marked. @param {MarkedLine[]} lines */
export function markedLines(lines) {
  /** @param {MarkedLine} line */
  const draw = ({ mark, text }) => {
    if (mark === "gap") return h("div", {}, muted(`… ${text}`));
    return h(mark === "removed" ? "del" : mark === "added" ? "ins" : "div", {}, text);
  };
  return lines.length > 0 ? h("div", { class: "lines" }, lines.map(draw)) : empty("Only masked values differ.");
}
