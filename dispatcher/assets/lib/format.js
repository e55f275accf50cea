// Words, numbers and times, as people read them.

import { h } from "./dom.js";

/** @param {string} code */
export const words = (code) => code.replaceAll("_", " ");

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms === 0) return "0 s";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  return roughly(ms);
}

/** @param {number} ms */
function roughly(ms) {
  const [seconds, minutes, hours] = [ms / 1000, ms / 60_000, ms / 3_600_000];
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (minutes < 90) return `${Math.round(minutes)} min`;
  return hours < 36 ? `${Math.round(hours)} h` : `${Math.round(hours / 24)} days`;
}

/** @param {string} moment In UTC, as the logs have it. */
export const clock = (moment) => moment.slice(11, 19);

/** @param {string} moment */
function relative(moment) {
  const ahead = Date.parse(moment) - Date.now();
  if (Math.abs(ahead) < 1000) return "now";
  return ahead > 0 ? `in ${roughly(ahead)}` : `${roughly(-ahead)} ago`;
}

/** @param {string} moment Shown as a distance from now, which `refreshTimes` updates. */
export function ago(moment) {
  const title = `${moment.slice(0, 10)} ${clock(moment)} UTC`;
  return h("time", { datetime: moment, title }, relative(moment));
}

export function refreshTimes() {
  for (const time of document.querySelectorAll("time")) {
    const text = relative(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}

/**
 * JSON, with whatever fits on a line kept on one.
 * @param {unknown} value
 * @returns {string}
 */
export function pretty(value, indent = "") {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const isList = Array.isArray(value);
  const [open, close] = isList ? "[]" : "{}";
  const inner = `${indent}  `;
  const members = Object.entries(value).map(
    ([name, member]) => `${isList ? "" : `${JSON.stringify(name)}: `}${pretty(member, inner)}`,
  );
  const line = members.join(", ");
  if (line.length < 100 && !line.includes("\n")) return `${open}${line}${close}`;
  return `${open}\n${inner}${members.join(`,\n${inner}`)}\n${indent}${close}`;
}
