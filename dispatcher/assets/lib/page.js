// The open page: its address, and the listeners and timers that stop when the user leaves it.

import { fleet } from "./fleet.js";

/**
 * The address of a page. All that a page shows follows from it, so any link can be shared.
 * @param {string} path
 * @param {Record<string, string | undefined>} [query]
 */
export function href(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  const segments = path.split("/").map(encodeURIComponent).join("/");
  return `#/${segments}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
}

/** @param {string} segment Returned unchanged if it has an invalid percent escape. */
export function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** @param {number} ms Waits this long, and then until the tab can be seen. */
export const pause = (ms) => new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve), ms));

export class Page {
  #leaving = new AbortController();
  #filtered = new EventTarget();
  signal = this.#leaving.signal;

  /** @param {string} hash */
  constructor(hash) {
    const [path = "", ...query] = hash.replace(/^#\/?/, "").split("?");
    this.path = path.split("/").filter(Boolean).map(decoded);
    this.query = Object.fromEntries(new URLSearchParams(query.join("?")));
  }

  /** @param {string} title */
  setTitle(title) {
    document.title = `${title} · tfleet`;
  }

  /** @param {string} name @param {string} value Stored in the URL, with no new browser history entry. */
  filter(name, value) {
    this.query[name] = value;
    history.replaceState(history.state, "", href(this.path.join("/"), this.query));
    this.#filtered.dispatchEvent(new Event("change"));
  }

  /** @param {() => unknown} update Called now, and whenever the fleet or a filter has changed. */
  watch(update) {
    for (const source of [fleet, this.#filtered]) {
      source.addEventListener("change", update, { signal: this.signal });
    }
    update();
  }

  /**
   * Fetches now, and again whenever the value of `changeKey` changes. One fetch runs at a time, so a
   * slow answer cannot overwrite a newer one.
   * @param {() => unknown} changeKey
   * @param {() => Promise<unknown>} fetch
   * @param {(error: Error) => void} fail
   */
  reload(changeKey, fetch, fail) {
    /** @type {string | undefined} */
    let fetched;
    let isBusy = false;
    const catchUp = async () => {
      const wanted = JSON.stringify([changeKey(), fleet.lost]);
      if (isBusy || wanted === fetched || this.signal.aborted) return;
      [isBusy, fetched] = [true, wanted];
      await fetch().catch(fail);
      isBusy = false;
      catchUp();
    };
    this.watch(catchUp);
  }

  /**
   * Fetches now, and `ms` after each answer while the tab can be seen.
   * @param {number} ms
   * @param {() => Promise<unknown>} fetch
   * @param {(error: Error) => void} fail
   */
  async poll(ms, fetch, fail) {
    while (!this.signal.aborted) {
      await fetch().catch(fail);
      await pause(ms);
    }
  }

  /**
   * A value for `reload` that changes when the fleet does, but at most every `ms`.
   * @param {number} ms
   * @param {() => boolean} [isUnderway] While this is true, the value changes even if the fleet does not.
   */
  paced(ms, isUnderway) {
    let [seen, ticks] = [fleet.updates, 0];
    const look = async () => {
      if (seen === fleet.updates && !isUnderway?.()) return;
      [seen, ticks] = [fleet.updates, ticks + 1];
      this.#filtered.dispatchEvent(new Event("change"));
    };
    this.poll(ms, look, reportError);
    return () => ticks;
  }

  leave() {
    this.#leaving.abort();
  }
}
