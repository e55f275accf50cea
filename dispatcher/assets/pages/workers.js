// The workers, and the leases that they hold.

import { get } from "../lib/api.js";
import { h, renderer } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import { badge, card, empty, muted, row, runLink, stackLink, table } from "../parts/basics.js";
import { loadCharts } from "../parts/charts.js";

/** @typedef {{workers: FleetWorker[], leases: Lease[]}} WorkerList */

/** @param {import("../lib/page.js").Page} page */
export function workersPage(page) {
  page.setTitle("Workers");
  const lists = h("div", { class: "stack" });
  const draw = renderer(lists, (/** @type {WorkerList | string} */ it) =>
    typeof it === "string" ? empty(it) : cards(it),
  );
  page.poll(
    1000,
    async () => draw(await get("workers")),
    (error) => draw(error.message),
  );
  return [h("header", { class: "title" }, h("h1", {}, "Workers")), loadCharts(page), lists];
}

/** @param {WorkerList} list */
function cards({ workers, leases }) {
  const held = Map.groupBy(leases, ({ worker }) => worker);
  const nameOf = (/** @type {FleetWorker} */ it) => [h("b", {}, it.host), " ", h("span", { class: "id" }, it.id)];

  const workerRows = workers.map((worker) => {
    const busy = held.get(worker.id)?.length ?? 0;
    const state = worker.draining ? "draining" : busy > 0 ? "running" : "idle";
    const meter = h("progress", { value: busy, max: worker.concurrency, "aria-label": "Slots in use" });
    const slots = [meter, muted(`${busy} of ${worker.concurrency}`)];
    return row(nameOf(worker), badge(state), slots, worker.version, ago(worker.started));
  });
  const leaseRows = leases.map((lease) => {
    const holder = workers.find(({ id }) => id === lease.worker);
    return row(
      [stackLink(lease, true), lease.dry_run && h("span", { class: "label" }, "dry run")],
      holder ? nameOf(holder) : muted("gone"),
      lease.since && ago(lease.since),
      ago(lease.expires),
      runLink(lease.run_id),
    );
  });
  return [
    card(
      count(workers.length, "worker"),
      workers.length > 0
        ? table(["Worker", "Status", "Slots", "Version", "Started"], workerRows)
        : empty("No worker is up, so nothing is being applied."),
    ),
    card(
      count(leases.length, "lease"),
      leases.length > 0
        ? table(["Stack", "Worker", "Taken", "Lapses unless renewed", ""], leaseRows)
        : empty("Nothing is running."),
    ),
  ];
}
