//! When to try again. This is the only user of the `backoff` crate.

use std::time::Duration;

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff;

use crate::error::Failure;
use crate::settings::Settings;

/// The wait before another attempt, or `None` if there is to be none.
pub(crate) fn after(failure: &Failure, attempts: u32, settings: &Settings) -> Option<Duration> {
    (failure.transient && attempts < settings.max_attempts.get()).then(|| delay(attempts, settings))
}

pub(crate) fn delay(attempts: u32, settings: &Settings) -> Duration {
    doubling(attempts, settings.retry_initial, settings.retry_max)
}

/// The wait before one call to AWS is made again.
pub(crate) fn between_calls(attempts: u32) -> Duration {
    doubling(attempts, Duration::from_millis(200), Duration::from_secs(10))
}

/// Doubles with each attempt up to `longest`, give or take half.
fn doubling(attempts: u32, first: Duration, longest: Duration) -> Duration {
    let mut backoff = ExponentialBackoffBuilder::new()
        .with_initial_interval(first.min(longest))
        .with_max_interval(longest)
        .with_multiplier(2.0)
        .with_randomization_factor(0.5)
        .with_max_elapsed_time(None)
        .build();
    (0..attempts.clamp(1, 64)).filter_map(|_| backoff.next_backoff()).last().unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use tfleet_schemas::Reason;

    use super::*;

    #[test]
    fn delays_double_up_to_the_limit_and_are_jittered() {
        for (attempts, middle) in [(1, 2.0), (2, 4.0), (4, 16.0), (1000, 120.0)] {
            let delays: BTreeSet<_> =
                (0..50).map(|_| delay(attempts, &Settings::default())).collect();
            assert!(delays.len() > 1);
            assert!(
                delays.iter().all(|delay| (0.49..1.51).contains(&(delay.as_secs_f64() / middle)))
            );
        }
    }

    #[test]
    fn only_a_transient_failure_is_retried_and_only_so_often() {
        let settings = Settings::default();
        let transient = Failure::transient(Reason::AwsUnavailable, "");
        assert!(after(&transient, 4, &settings).is_some());
        assert_eq!(after(&transient, 5, &settings), None);
        assert_eq!(after(&Failure::permanent(Reason::TerraformFailed, ""), 1, &settings), None);
    }
}
