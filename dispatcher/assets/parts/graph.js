// A stack's dependencies and dependants. Each stack is drawn to the right of its dependencies.

import { h, svg } from "../lib/dom.js";
import { idOf, refOf } from "../lib/fleet.js";
import { words } from "../lib/format.js";
import { decoded } from "../lib/page.js";
import { stateOf, toneOf } from "../lib/states.js";
import { empty, stackHref } from "./basics.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, LETTERS] = [230, 52, 300, 68, 26];

/** @param {Graph} graph @param {string} own The id of the stack that it is about. */
export function dependencyGraph({ nodes, edges }, own) {
  if (edges.length === 0) return empty("This stack has no dependencies or dependants.");
  const states = new Map(nodes.map((node) => [idOf(node), stateOf(node)]));
  const ids = [...new Set([...states.keys(), ...edges.map(({ to }) => to)])];
  const depths = depthsOf(ids, edges);
  const columns = Map.groupBy(ids, (id) => depths.get(id) ?? 0);
  const rows = Math.max(...[...columns.values()].map((column) => column.length));

  /** @type {Map<string, {x: number, y: number}>} */
  const places = new Map();
  const boxes = [...columns].flatMap(([depth, column]) =>
    column.map((id, index) => {
      const place = { x: 2 + depth * ACROSS, y: 2 + (index + (rows - column.length) / 2) * DOWN };
      places.set(id, place);
      return box(refOf(id), states.get(id) ?? "missing", place, id === own);
    }),
  );
  const arrows = edges.map(({ from, to }) => {
    const [needed, needing] = [places.get(to), places.get(from)];
    if (!needed || !needing) return null;
    const [x1, y1, x2, y2] = [needed.x + WIDTH, needed.y + HEIGHT / 2, needing.x, needing.y + HEIGHT / 2];
    const curve = `M${x1} ${y1}C${x1 + 35} ${y1} ${x2 - 45} ${y2} ${x2 - 2} ${y2}m-6 -4l6 4l-6 4`;
    return svg("path", { d: curve }, svg("title", {}, `${from} needs ${to}`));
  });
  const size = { width: Math.max(...columns.keys()) * ACROSS + WIDTH + 4, height: (rows - 1) * DOWN + HEIGHT + 4 };
  return h("div", { class: "graph" }, svg("svg", size, arrows, boxes));
}

/** @param {StackRef} node @param {string} state @param {{x: number, y: number}} place @param {boolean} isOwn */
function box(node, state, { x, y }, isOwn) {
  const fit = (/** @type {string} */ text) => (text.length > LETTERS ? `${text.slice(0, LETTERS - 1)}…` : text);
  return svg(
    "a",
    { href: stackHref(node, "dependencies"), class: toneOf(state), "data-row": true, "aria-current": isOwn && "true" },
    svg("title", {}, `${idOf(node)}: ${words(state)}`),
    svg("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 8 }),
    svg("circle", { cx: x + 16, cy: y + HEIGHT / 2, r: 5 }),
    svg("text", { x: x + 30, y: y + 22 }, fit(decoded(node.stack))),
    svg("text", { x: x + 30, y: y + 39, class: "muted" }, fit(`${node.account} · ${words(state)}`)),
  );
}

/**
 * The length of each stack's longest dependency chain. Zone delegations can form a cycle, which is cut.
 * @param {string[]} ids
 * @param {Graph["edges"]} edges
 */
function depthsOf(ids, edges) {
  const needs = Map.groupBy(edges, ({ from }) => from);
  /** @type {Map<string, number>} */
  const depths = new Map();
  /** @param {string} id @returns {number} */
  const depthOf = (id) => {
    if (!depths.has(id)) {
      depths.set(id, -1);
      depths.set(id, 1 + Math.max(-1, ...(needs.get(id) ?? []).map(({ to }) => depthOf(to))));
    }
    return depths.get(id) ?? 0;
  };
  ids.forEach(depthOf);
  return depths;
}
