//! The worker's own AWS credentials, region and endpoint.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use tfleet_bucket::AwsAccess;

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The standard AWS chain: the worker's own credentials, region and endpoint.
#[derive(Debug, Clone)]
pub struct Aws(pub(super) SdkConfig);

impl Aws {
    /// Reads the environment. Credentials are not looked for until they are needed.
    pub async fn load() -> Self {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(CALL_TIMEOUT).build();
        Self(aws_config::defaults(BehaviorVersion::latest()).timeout_config(timeouts).load().await)
    }

    /// With no credentials and no endpoint, so that no call can be made.
    #[cfg(test)]
    pub(crate) fn unconfigured() -> Self {
        Self(SdkConfig::builder().behavior_version(BehaviorVersion::latest()).build())
    }

    pub fn for_bucket(&self) -> AwsAccess {
        let endpoint =
            |variable| std::env::var(variable).ok().or(self.0.endpoint_url().map(str::to_owned));
        AwsAccess {
            credentials: self.0.credentials_provider(),
            region: self.0.region().map(ToString::to_string),
            uses_fips: self.0.use_fips().unwrap_or_default(),
            endpoint: endpoint("AWS_ENDPOINT_URL_S3"),
            table_endpoint: endpoint("AWS_ENDPOINT_URL_DYNAMODB"),
        }
    }
}
