//! tfleet's own calls to AWS: credentials for each account, and look-ups of what exists.

mod credentials;
mod iam;
mod lookup;
mod route53;
mod vending;

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_sts::config::http::HttpResponse;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use tfleet_bucket::AwsAccess;
use tfleet_schemas::Reason;

pub(crate) use credentials::Access;
pub(crate) use lookup::Existing;
pub(crate) use vending::Vending;

use crate::Failure;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The standard AWS chain: the worker's own credentials, region and endpoint.
#[derive(Debug, Clone)]
pub struct Aws(SdkConfig);

impl Aws {
    /// Reads the environment. Credentials are not looked for until they are needed.
    pub async fn load() -> Self {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(CALL_TIMEOUT).build();
        Self(aws_config::defaults(BehaviorVersion::latest()).timeout_config(timeouts).load().await)
    }

    pub fn for_bucket(&self) -> AwsAccess {
        AwsAccess {
            credentials: self.0.credentials_provider(),
            region: self.0.region().map(ToString::to_string),
            endpoint: std::env::var("AWS_ENDPOINT_URL_S3")
                .ok()
                .or(self.0.endpoint_url().map(str::to_owned)),
        }
    }
}

/// Describes a call's failure. `refusal` is the reason to give if AWS answered and said no.
fn failure<E: ProvideErrorMetadata>(
    doing: &str,
    refusal: Reason,
    error: &SdkError<E, HttpResponse>,
) -> Failure {
    let (code, detail) = (error.code().unwrap_or("no code"), error.message().unwrap_or_default());
    let status = error.raw_response().map(|response| response.status().as_u16());
    let busy = ["Throttling", "RequestLimitExceeded", "PriorRequestNotComplete"]
        .iter()
        .any(|sign| code.contains(sign));
    match status {
        None => Failure::transient(
            Reason::AwsUnavailable,
            format!("cannot reach AWS to {doing}: check the network and AWS_ENDPOINT_URL"),
        ),
        Some(status) if busy || status >= 500 || status == 429 => Failure::transient(
            Reason::AwsUnavailable,
            format!("AWS could not {doing} ({status} {code}: {detail})"),
        ),
        Some(_) => Failure::permanent(
            refusal,
            format!(
                "AWS refused to {doing} ({code}: {detail}): check the credentials and their permissions"
            ),
        ),
    }
}
