// The fleet's current state, kept up to date by one stream. It fires "change" at most once a frame.

import { get } from "./api.js";
import { followChanges } from "./live.js";

/** @param {StackRef} stack */
export const idOf = ({ account, stack }) => `${account}/${stack}`;

/** @param {string} id @returns {StackRef} */
export function refOf(id) {
  const [account = "", ...rest] = id.split("/");
  return { account, stack: rest.join("/") };
}

const UNANSWERED = "No dispatcher answers, or Redis is down. What you see may be out of date.";

class Fleet extends EventTarget {
  /** @type {Me} */
  me = { name: "", via: "open", grants: [], four_eyes: false, version: "" };
  /** @type {Map<string, Account>} */
  accounts = new Map();
  /** @type {Map<string, Summary>} */
  stacks = new Map();
  /** @type {Pause[]} */
  pauses = [];
  /** @type {Rollout[]} */
  rollouts = [];
  /** @type {string[]} */
  warnings = [];
  /** @type {Outage[]} */
  outages = [];
  /** Why what the page shows may be out of date, if it may. */
  lost = "";
  /** Counts the overviews. One comes with each new stream, and a stream ends when the user's grants change. */
  overviews = 0;
  /** Counts the times that something has changed. */
  updates = 0;

  /** @type {Summary[] | undefined} */
  #inOrder;
  #isAnnouncing = false;

  /** Every stack, by account and name. */
  get all() {
    this.#inOrder ??= [...this.stacks.keys()].sort().flatMap((id) => this.stacks.get(id) ?? []);
    return this.#inOrder;
  }

  /** @returns {Promise<unknown>} Resolves once the fleet is known. */
  follow() {
    followChanges((name, data) => this.#handle(name, data));
    return new Promise((resolve) => this.addEventListener("overview", resolve, { once: true }));
  }

  /** @param {string} name @param {any} data */
  #handle(name, data) {
    const lost = name === "broken" ? UNANSWERED : name === "outage" ? data.message : "";
    if (lost !== this.lost) this.announce();
    this.lost = lost;
    if (name === "stacks") this.#setStacks(data);
    else if (name === "fleet") this.#setFleetInfo(data);
    else if (name === "overview") {
      this.overviews += 1;
      this.stacks.clear();
      this.#setStacks(data.stacks);
      this.#setFleetInfo(data);
      this.dispatchEvent(new Event("overview"));
    } else if (name === "broken" && data) this.#explainRefusal();
  }

  /** If the session or the last role has ended, reloading shows the page that says so. */
  #explainRefusal() {
    get("me").then(
      (/** @type {Me} */ me) => me.grants.length === 0 && location.reload(),
      (error) => error.status === 401 && location.reload(),
    );
  }

  /** @param {Summary[]} stacks */
  #setStacks(stacks) {
    for (const stack of stacks) this.stacks.set(idOf(stack), stack);
    this.#inOrder = undefined;
    this.updates += 1;
    this.announce();
  }

  /** @param {FleetInfo} info */
  #setFleetInfo({ accounts, pauses, rollouts, warnings, outages }) {
    this.accounts = new Map(accounts.map((account) => [account.name, account]));
    this.pauses = pauses;
    this.rollouts = rollouts;
    this.warnings = warnings;
    this.outages = outages;
    this.updates += 1;
    this.announce();
  }

  announce() {
    if (this.#isAnnouncing) return;
    this.#isAnnouncing = true;
    requestAnimationFrame(() => {
      this.#isAnnouncing = false;
      this.dispatchEvent(new Event("change"));
    });
  }
}

export const fleet = new Fleet();
