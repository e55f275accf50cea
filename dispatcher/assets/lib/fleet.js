// The fleet's current state, kept up to date by one stream. It fires "change" at most once a frame.

import { get, stream } from "./api.js";

/** @param {StackRef} stack */
export const idOf = ({ account, stack }) => `${account}/${stack}`;

/** @param {string} id @returns {StackRef} */
export function refOf(id) {
  const [account = "", ...rest] = id.split("/");
  return { account, stack: rest.join("/") };
}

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
  isLive = false;

  /** @type {Summary[] | undefined} */
  #inOrder;
  #isAnnouncing = false;

  /** Every stack, by account and name. */
  get all() {
    this.#inOrder ??= [...this.stacks.keys()].sort().flatMap((id) => this.stacks.get(id) ?? []);
    return this.#inOrder;
  }

  /**
   * Whether to offer an action. The dispatcher decides, and may still refuse it.
   * @param {"approver" | "admin"} role
   * @param {string} [account]
   */
  may(role, account) {
    return this.me.grants.some(
      (grant) =>
        [role, "admin"].includes(grant.role) && (!account || grant.accounts.some((pattern) => fits(account, pattern))),
    );
  }

  /**
   * Resolves once the fleet is known. A hidden tab closes its stream, since a browser has only
   * six connections to a server for all its tabs.
   * @returns {Promise<unknown>}
   */
  follow() {
    let listening = this.#listen();
    document.addEventListener("visibilitychange", () => {
      listening.abort();
      if (!document.hidden) listening = this.#listen();
    });
    return new Promise((resolve) => this.addEventListener("overview", resolve, { once: true }));
  }

  #listen() {
    const listening = new AbortController();
    const handlers = {
      overview: (/** @type {FleetInfo & {stacks: Summary[]}} */ overview) => {
        this.isLive = true;
        this.stacks.clear();
        this.#setStacks(overview.stacks);
        this.#setFleetInfo(overview);
        this.dispatchEvent(new Event("overview"));
      },
      stacks: (/** @type {Summary[]} */ stacks) => this.#setStacks(stacks),
      fleet: (/** @type {FleetInfo} */ info) => this.#setFleetInfo(info),
    };
    stream("changes", {}, listening.signal, handlers, (wasRefused) => {
      this.isLive = false;
      this.#announce();
      // If the session has ended, reloading shows the sign-in page.
      if (wasRefused) get("me").catch((error) => error.status === 401 && location.reload());
    });
    return listening;
  }

  /** @param {Summary[]} stacks */
  #setStacks(stacks) {
    for (const stack of stacks) this.stacks.set(idOf(stack), stack);
    this.#inOrder = undefined;
    this.#announce();
  }

  /** @param {FleetInfo} info */
  #setFleetInfo({ accounts, pauses, rollouts, warnings }) {
    this.accounts = new Map(accounts.map((account) => [account.name, account]));
    this.pauses = pauses;
    this.rollouts = rollouts;
    this.warnings = warnings;
    this.#announce();
  }

  #announce() {
    if (this.#isAnnouncing) return;
    this.#isAnnouncing = true;
    requestAnimationFrame(() => {
      this.#isAnnouncing = false;
      this.dispatchEvent(new Event("change"));
    });
  }
}

/** @param {string} name @param {string} pattern In which `*` stands for anything. */
function fits(name, pattern) {
  const parts = pattern.split("*").map((part) => part.replace(/\W/g, "\\$&"));
  return new RegExp(`^${parts.join(".*")}$`, "i").test(name);
}

export const fleet = new Fleet();
