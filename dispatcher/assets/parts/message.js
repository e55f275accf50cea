// Why a stack needs attention: its cause, and the whole text one click away.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { fold, muted } from "./basics.js";

/** @param {StackRef} stack */
export const stackRoute = ({ account, stack }) => `stacks/${encodeURIComponent(account)}/${encodeURIComponent(stack)}`;

/** @param {Summary} stack */
export function stackMessage(stack) {
  const brief = muted(stack.message ?? words(stack.reason ?? ""));
  if (!stack.has_more) return brief;
  return fold(brief, async () => {
    /** @type {StackDetail} */
    const { note, health, result } = await get(stackRoute(stack));
    const failures = health.failures.map(({ message }) => message);
    const texts = note || failures.length > 0 ? [note, ...failures] : [result?.message];
    return h("pre", {}, texts.filter(Boolean).join("\n\n"));
  });
}
