// The dispatcher's API. Addresses are relative, so that a proxy may serve it all under a prefix.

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
