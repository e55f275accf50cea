//! tfleet's own calls to AWS: credentials for each account, look-ups of what exists, and the few
//! changes that terraform cannot make.

mod budget;
mod credentials;
mod iam;
mod lookup;
mod network;
mod route53;
mod signed;
mod vending;

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_sts::config::http::HttpResponse;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use tfleet_bucket::AwsAccess;
use tfleet_schemas::Reason;

pub(crate) use credentials::Access;
pub(crate) use lookup::{Found, Sides, Survey};
pub(crate) use route53::LiveSet;
pub use route53::LiveZone;
pub(crate) use vending::Vending;
pub use vending::{CREDENTIAL_PROCESS_COMMAND, redeem};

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

/// Describes the failure of an SDK's call. `refusal` is the reason to give if AWS answered and said no.
fn failure<E: ProvideErrorMetadata>(
    doing: &str,
    refusal: Reason,
    error: &SdkError<E, HttpResponse>,
) -> Failure {
    let (code, detail) = (error.code().unwrap_or("no code"), error.message().unwrap_or_default());
    match error.raw_response() {
        Some(response) => refused(doing, refusal, response.status().as_u16(), code, detail),
        None => unreachable(doing),
    }
}

fn unreachable(doing: &str) -> Failure {
    let message = format!("cannot reach AWS to {doing}: check the network and AWS_ENDPOINT_URL");
    Failure::transient(Reason::AwsUnavailable, message)
}

fn refused(doing: &str, refusal: Reason, status: u16, code: &str, detail: &str) -> Failure {
    let busy = ["Throttling", "RequestLimitExceeded", "PriorRequestNotComplete"];
    if busy.iter().any(|sign| code.contains(sign)) || status >= 500 || status == 429 {
        let message = format!("AWS could not {doing} ({status} {code}: {detail})");
        return Failure::transient(Reason::AwsUnavailable, message);
    }
    let advice = if refusal == Reason::BadCredentials {
        ": check the credentials and their permissions"
    } else {
        ""
    };
    Failure::permanent(refusal, format!("AWS refused to {doing} ({code}: {detail}){advice}"))
}
