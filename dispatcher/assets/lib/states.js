// The one word and colour that stand for a stack.

/** @typedef {"bad" | "held" | "drift" | "busy" | "queued" | "still" | "good"} Tone */

/** In order of urgency. Any other state, such as one that a later version adds, is `still`. */
const TONES = new Map(
  /** @type {[string, Tone][]} */ ([
    ["failed", "bad"],
    ["blocked", "bad"],
    ["halted", "bad"],
    ["lost", "bad"],
    ["awaiting_approval", "held"],
    ["stalled", "held"],
    ["drifted", "drift"],
    ["rejected", "held"],
    ["running", "busy"],
    ["queued", "queued"],
    ["paused", "still"],
    ["frozen", "still"],
    ["waiting", "still"],
    ["cancelled", "still"],
    ["approved", "good"],
    ["applied", "good"],
    ["unchanged", "good"],
    ["healthy", "good"],
  ]),
);
const RANKS = new Map([...TONES.keys()].map((state, rank) => [state, rank]));

const FAMILIES = new Map([
  ["route53", "Route 53"],
  ["iam", "IAM"],
  ["tgw", "Transit Gateway"],
  ["module", "Modules"],
  ["cluster", "Clusters"],
]);

/** @param {string} state @returns {Tone} */
export const toneOf = (state) => TONES.get(state) ?? "still";

/** @param {string} state Lower is more urgent. */
export const rankOf = (state) => RANKS.get(state) ?? Number(RANKS.get("cancelled"));

/** @param {Summary} stack */
export function stateOf(stack) {
  if (stack.phase === "running") return "running";
  if (stack.attention) return attentionStateOf(stack);
  if (stack.paused) return "paused";
  if (stack.phase !== "idle") return "queued";
  if (stack.frozen) return "frozen";
  // The status stays `awaiting_approval` after a rejection, and after an approval until the run ends.
  return stack.status === "awaiting_approval" ? "idle" : (stack.status ?? "idle");
}

/**
 * All that is true of a stack, side by side: one that has failed can also be queued and paused.
 * @param {Summary} stack
 */
export function statesOf(stack) {
  const { attention, health, phase, paused, frozen } = stack;
  const all = [
    stateOf(stack),
    attention && attentionStateOf(stack),
    (health === "failed" || health === "drifted") && health,
    phase !== "idle" && (phase === "running" ? "running" : "queued"),
    paused && "paused",
    frozen && "frozen",
  ];
  return [...new Set(all.flatMap((state) => state || []))];
}

/** @param {string} word */
export const isState = (word) => TONES.has(word);

/** @param {Summary} stack A stack that needs attention. */
export const attentionStateOf = (stack) => (stack.plans?.length ? "awaiting_approval" : (stack.status ?? "failed"));

/** @param {StackRef} stack */
export const familyOf = ({ stack }) => stack.split("/", 1)[0] ?? stack;

/** @param {string} family */
export const familyName = (family) => FAMILIES.get(family) ?? family;

/** @param {StackRef[]} stacks Their families, the known ones in their usual order. */
export function familiesOf(stacks) {
  const found = new Set(stacks.map(familyOf));
  return [...new Set([...FAMILIES.keys(), ...found])].filter((family) => found.has(family));
}
