// What the signed-in person may do, as the dispatcher says.

import { get } from "./api.js";
import { fleet } from "./fleet.js";

/** @type {Map<string, {asked: number, answer: Allowed}>} */
const known = new Map();

/**
 * Gives what is known now, which is nothing at first. The fleet fires "change" when there is an answer.
 * @param {import("./api.js").Query} target
 * @returns {Allowed}
 */
export function permissions(target) {
  const key = JSON.stringify(target);
  const entry = known.get(key) ?? { asked: -1, answer: {} };
  if (entry.asked !== fleet.overviews) {
    entry.asked = fleet.overviews;
    known.set(key, entry);
    get("permissions", target).then(
      (answer) => {
        entry.answer = answer;
        fleet.announce();
      },
      () => (entry.answer = {}),
    );
  }
  return entry.answer;
}

export const forgetPermissions = () => known.clear();
