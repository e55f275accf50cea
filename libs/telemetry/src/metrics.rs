//! Every metric. No label takes its values from users, so the number of series is fixed.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tfleet_schemas::{Kind, Status};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const SECONDS: [f64; 14] =
    [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 30.0, 60.0, 300.0, 900.0, 3600.0];

type Labels = Vec<(&'static str, String)>;
type Durations = Family<Labels, Histogram>;

/// A counter for each outcome. All start at zero, so that Prometheus sees the first increase.
#[derive(Debug)]
pub struct Outcomes(Family<Labels, Counter>);

pub static EVENTS: LazyLock<Outcomes> =
    LazyLock::new(|| Outcomes::of(&["accepted", "repeated", "rejected", "forbidden", "dead"]));
pub static RELOADS: LazyLock<Outcomes> = LazyLock::new(|| Outcomes::of(&["applied", "refused"]));
pub static WEBHOOKS: LazyLock<Outcomes> =
    LazyLock::new(|| Outcomes::of(&["delivered", "failed", "dropped"]));
/// One while the latest configuration is refused.
pub static CONFIG_REFUSED: LazyLock<Gauge> = LazyLock::new(Gauge::default);
pub static LEASES_LAPSED: LazyLock<Counter> = LazyLock::new(Counter::default);
pub static LEASES_LOST: LazyLock<Counter> = LazyLock::new(Counter::default);

static RUNS: LazyLock<Family<Labels, Counter>> = LazyLock::new(|| {
    let runs = Family::default();
    for family in Kind::ALL.map(Kind::family) {
        for status in Status::ALL {
            runs.get_or_create_owned(&run_labels(family, &status.to_string()));
        }
    }
    runs
});
static RUN_DURATIONS: LazyLock<Durations> = LazyLock::new(durations);
static STEP_DURATIONS: LazyLock<Durations> = LazyLock::new(durations);

/// The gauges that are read from the ledger at a scrape. Every dispatcher reports the same values.
#[derive(Debug)]
pub struct FleetGauges {
    pub backlog: u64,
    pub backlog_age: Duration,
    pub running: u64,
    /// By status.
    pub stacks: Vec<(String, usize)>,
    pub drifted: usize,
    pub waiting_approvals: usize,
    pub workers: usize,
}

impl Outcomes {
    fn of(known: &[&str]) -> Self {
        let outcomes = Self(Family::default());
        for outcome in known {
            outcomes.0.get_or_create_owned(&label("outcome", outcome));
        }
        outcomes
    }

    pub fn count(&self, outcome: &'static str) {
        self.0.get_or_create(&label("outcome", outcome)).inc();
    }
}

pub fn run_ended(family: &str, status: &str, took: Duration) {
    RUNS.get_or_create(&run_labels(family, status)).inc();
    RUN_DURATIONS.get_or_create(&label("family", family)).observe(took.as_secs_f64());
}

pub(crate) fn step_took(step: &str, took: Duration) {
    STEP_DURATIONS.get_or_create(&label("step", step)).observe(took.as_secs_f64());
}

/// A dispatcher's metrics. A gauge that cannot be read is omitted, not reported as zero.
pub fn of_dispatcher(fleet: Option<FleetGauges>, queues: Vec<(String, usize)>) -> String {
    let mut all = Registry::with_prefix("tfleet");
    all.register("events", "Events that this dispatcher has received", EVENTS.0.clone());
    all.register("leases_lapsed", "Lapsed leases found", LEASES_LAPSED.clone());
    all.register("webhook_deliveries", "Webhook delivery attempts", WEBHOOKS.0.clone());
    all.register("queue_messages", "Messages that wait in RabbitMQ", gauges("queue", queues));
    if let Some(fleet) = fleet {
        all.register("stacks", "Stacks by their last result", gauges("status", fleet.stacks));
        for (name, help, value) in [
            ("backlog_jobs", "Jobs that are due, not paused and not started", fleet.backlog as f64),
            ("backlog_age_seconds", "Age of the oldest due job", fleet.backlog_age.as_secs_f64()),
            ("running_jobs", "Jobs that hold a lease", fleet.running as f64),
            ("drifted_stacks", "Stacks whose last check found drift", fleet.drifted as f64),
            ("waiting_approvals", "Plans that await approval", fleet.waiting_approvals as f64),
            ("workers", "Workers with a recent heartbeat", fleet.workers as f64),
        ] {
            let gauge = Gauge::<f64, AtomicU64>::default();
            gauge.set(value);
            all.register(name, help, gauge);
        }
    }
    text(all)
}

pub fn of_worker() -> String {
    let mut all = Registry::with_prefix("tfleet");
    all.register("runs", "Runs that this worker has ended", RUNS.clone());
    all.register("run_duration_seconds", "Duration of runs", RUN_DURATIONS.clone());
    all.register("step_duration_seconds", "Duration of runs' steps", STEP_DURATIONS.clone());
    all.register("leases_lost", "Runs stopped because their lease lapsed", LEASES_LOST.clone());
    text(all)
}

fn text(mut all: Registry) -> String {
    all.register("config_reloads", "Changes of the configuration", RELOADS.0.clone());
    all.register(
        "config_refused",
        "1 while the latest configuration is refused",
        CONFIG_REFUSED.clone(),
    );
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &all).expect("a string takes any text");
    text
}

fn gauges(name: &'static str, values: Vec<(String, usize)>) -> Family<Labels, Gauge> {
    let family = Family::<Labels, Gauge>::default();
    for (value, count) in values {
        family.get_or_create(&label(name, &value)).set(count as i64);
    }
    family
}

fn durations() -> Durations {
    Family::new_with_constructor(|| Histogram::new(SECONDS))
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.to_owned())]
}

fn run_labels(family: &str, status: &str) -> Labels {
    [label("family", family), label("status", status)].concat()
}
