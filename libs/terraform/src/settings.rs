//! The configuration of terraform and the provider proxy.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

/// The `[terraform]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub binary: PathBuf,
    /// More binaries, among which a module chooses with `terraform_version`.
    pub binaries: Vec<PathBuf>,
    pub provider_mirror: Option<PathBuf>,
    /// Whether terraform reaches its providers through the provider proxy.
    pub provider_gate: bool,
    /// Whether tfleet sends Route 53 its changes itself, where it knows the provider's schema.
    pub route53_batches: bool,
    /// The longest that one command may take.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// How long an interrupted command has to save its state before it is killed.
    #[serde(with = "humantime_serde")]
    pub interrupt_grace: Duration,
    pub parallelism: std::num::NonZeroU32,
    /// The provider sleeps 15 s after each Route 53 write, so a zone needs many changes at once.
    pub zone_parallelism: std::num::NonZeroU32,
    /// How often the provider repeats a throttled or failed AWS call before the run fails.
    pub aws_max_retries: u32,
    /// The most provider processes, unless more runs than this are in progress.
    pub pool_size: usize,
    #[serde(with = "humantime_serde")]
    pub pool_idle: Duration,
    pub pool_max_runs: u32,
}

impl Default for Settings {
    fn default() -> Self {
        let positive = |number: u32| std::num::NonZeroU32::MIN.saturating_add(number - 1);
        Self {
            binary: "tofu".into(),
            binaries: Vec::new(),
            provider_mirror: None,
            provider_gate: true,
            route53_batches: true,
            timeout: Duration::from_hours(1),
            interrupt_grace: Duration::from_mins(1),
            parallelism: positive(10),
            zone_parallelism: positive(100),
            aws_max_retries: 8,
            pool_size: 8,
            pool_idle: Duration::from_mins(10),
            pool_max_runs: 100,
        }
    }
}
