// Who has paused something, and why.

import { h } from "../lib/dom.js";
import { fleet } from "../lib/fleet.js";
import { ago } from "../lib/format.js";
import { covers } from "./actions.js";

/** @param {string} scope */
export const pausesOver = (scope) => fleet.pauses.filter((it) => covers(it.scope, scope));

/** @param {Pause} pause */
export const pausedBy = ({ actor, since, reason }) => [`by ${actor}, `, ago(since), reason && `: ${reason}`];

/** @param {Pause} pause */
export const pauseNotice = (pause) =>
  h(
    "div",
    { class: "notice still" },
    h("p", {}, h("b", {}, `${pause.scope === "*" ? "The whole fleet" : pause.scope} is paused `), pausedBy(pause)),
  );
