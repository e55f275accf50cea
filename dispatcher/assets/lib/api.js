// The dispatcher's API. Addresses are relative, so that a proxy may serve it all under a prefix.

const RETRY_MS = 2000;

export class Problem extends Error {
  /** @param {number} status 0 if there was no answer. @param {{detail?: string, sign_in?: string}} body */
  constructor(status, body) {
    super(body.detail ?? `The dispatcher answered ${status}.`);
    this.status = status;
    this.signIn = body.sign_in;
  }
}

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @param {string} route @param {Query} query */
export function address(route, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `api/v1/${route}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
}

/** @param {string} route @param {Query} [query] @returns {Promise<any>} */
export function get(route, query) {
  return request(address(route, query), {});
}

/** @param {string} url @param {object} body @returns {Promise<any>} */
export function post(url, body) {
  const headers = { "Content-Type": "application/json" };
  return request(url, { method: "POST", headers, body: JSON.stringify(body) });
}

/** @param {string} url @param {RequestInit} options */
async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Problem(0, { detail: "The dispatcher cannot be reached." });
  });
  // A proxy's error page is not JSON.
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Problem(response.status, body);
  return body;
}

/**
 * Follows server-sent events until `signal` aborts. A browser reconnects by itself after a dropped
 * connection, but not after an HTTP error, such as a proxy's while dispatchers restart. This does.
 * @param {string} route
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {Record<string, (data: any) => void>} handlers By the name of the event.
 * @param {(wasRefused: boolean) => void} onBreak
 */
export function stream(route, query, signal, handlers, onBreak) {
  /** @type {EventSource | undefined} */
  let source;
  let after = "";
  const open = () => {
    if (signal.aborted) return;
    const opened = new EventSource(address(route, { ...query, after }));
    source = opened;
    for (const [name, handle] of Object.entries(handlers)) {
      opened.addEventListener(name, (event) => {
        after = event.lastEventId;
        handle(JSON.parse(event.data));
      });
    }
    opened.onerror = () => {
      const wasRefused = opened.readyState === EventSource.CLOSED;
      if (wasRefused) setTimeout(open, RETRY_MS);
      onBreak(wasRefused);
    };
  };
  signal.addEventListener("abort", () => source?.close());
  open();
}
