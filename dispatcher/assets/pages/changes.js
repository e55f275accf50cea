// The rollouts in progress, and the latest changes. Each leads to its change's page.

import { get } from "../lib/api.js";
import { h, renderer } from "../lib/dom.js";
import { fleet } from "../lib/fleet.js";
import { ago, count } from "../lib/format.js";
import { href } from "../lib/page.js";
import { badge, card, empty, failIn, muted, row, table } from "../parts/basics.js";

const REFRESH_MS = 3000;
/** Most entries of the history are runs. */
const ENTRIES_READ = 1000;
const CHANGES_SHOWN = 30;
const SENDING = ["put", "delete", "undo"];

/** @param {import("../lib/page.js").Page} page */
export function changesPage(page) {
  page.setTitle("Changes");
  const [rollouts, latest] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  /** @type {AuditEntry[]} */
  let sent = [];
  const drawRollouts = renderer(rollouts, (/** @type {[Rollout, AuditEntry | undefined][]} */ all) =>
    card(
      "Rollouts",
      all.length > 0
        ? table(["State", "Change", "Wave", "Detail"], all.map(rolloutRow))
        : empty("No rollout has waves to go."),
    ),
  );
  const drawLatest = renderer(latest, (/** @type {AuditEntry[]} */ all) =>
    card(
      "Latest changes",
      all.length > 0 ? table(["When", "Change", "Who", "Where"], all.map(changeRow)) : empty("None yet."),
    ),
  );
  const show = () =>
    drawRollouts(fleet.rollouts.map((it) => [it, sent.find(({ change_id }) => change_id === it.rollout_id)]));
  const fetch = async () => {
    /** @type {Paged<AuditEntry>} */
    const { items } = await get("history", { limit: ENTRIES_READ });
    sent = items.filter(({ action, change_id }) => change_id && SENDING.includes(action));
    drawLatest(sent.slice(0, CHANGES_SHOWN));
    show();
  };
  page.watch(show);
  page.reload(page.paced(REFRESH_MS), fetch, failIn(latest));
  return [h("header", { class: "title" }, h("h1", {}, "Changes")), rollouts, latest];
}

/** @param {string | undefined} id @param {string} text */
const link = (id, text) => h("a", { class: "name", href: href(`changes/${id}`), "data-row": true }, text);

/** @param {AuditEntry} entry */
function nameOf({ action, resources = [], more_resources = 0 }) {
  const more = resources.length + more_resources - 1;
  return `${action} ${resources[0] ?? "resources"}${more > 0 ? ` and ${more.toLocaleString("en")} more` : ""}`;
}

/** @param {[Rollout, AuditEntry | undefined]} rollout */
const rolloutRow = ([{ rollout_id, event_id, actor, state, cause, until, wave, waves }, entry]) =>
  row(
    badge(state),
    [link(rollout_id, entry ? nameOf(entry) : `event ${event_id}`), muted(` by ${actor}`)],
    `wave ${wave} of ${waves.length}`,
    muted(cause, until && ["next wave ", ago(until)]),
  );

/** @param {AuditEntry} entry */
const changeRow = (entry) =>
  row(
    ago(entry.at),
    link(entry.change_id, nameOf(entry)),
    entry.actor,
    entry.scopes.length === 1 ? entry.scopes[0] : count(entry.scopes.length, "stack"),
  );
