// Keyboard shortcuts. index.html lists them.

import { byId } from "./dom.js";

export function listenToKeys() {
  const help = () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal();
  byId("help").addEventListener("click", help);

  let previous = "";
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (target instanceof HTMLElement && target.matches("input, select, textarea")) {
      const leaves = target.matches("[type=search]") && ["Enter", "ArrowDown"].includes(key);
      if (key !== "Escape" && !leaves) return;
      target.blur();
      if (leaves) focusFirstResult();
    } else if (previous === "g") find(`.bar [data-key="${CSS.escape(key)}"]`)?.click();
    else if (key === "/") search();
    else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
    else if (key === "?") help();
    else if (key !== "g") {
      const button = find(`main [data-key="${CSS.escape(key)}"]`);
      if (!button) return;
      button.click();
    }
    previous = previous === "g" ? "" : key;
    event.preventDefault();
  });
}

/** @param {string} selector @returns {HTMLElement | null} */
const find = (selector) => document.querySelector(selector);

function search() {
  const focus = () => find("input[type=search]")?.focus();
  if (find("input[type=search]")) return focus();
  addEventListener("hashchange", focus, { once: true });
  location.hash = "#/stacks";
}

/** Waits for a search that has not been answered yet, unless the user moves on. */
function focusFirstResult() {
  const first = find(".results [data-row]:not([aria-busy=true] *)");
  if (document.activeElement !== document.body) return;
  if (first) first.focus();
  else if (find("[aria-busy=true]")) requestAnimationFrame(focusFirstResult);
}

/** @param {1 | -1} by */
function step(by) {
  const rows = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-row]")]).filter((it) =>
    it.checkVisibility(),
  );
  const here = rows.indexOf(/** @type {HTMLElement} */ (document.activeElement));
  rows[here < 0 ? 0 : here + by]?.focus();
}
