//! Clients of AWS's SDK. One that is made without the guard's permission can only read.

use aws_config::SdkConfig;
use aws_sdk_sts::config::http::HttpResponse;
use aws_sdk_sts::config::interceptors::BeforeTransmitInterceptorContextRef;
use aws_sdk_sts::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sts::error::{BoxError, ProvideErrorMetadata, SdkError};
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use tfleet_schemas::Reason;
use tfleet_terraform::LeaseCheck;

use super::label::RunLabel;
use crate::error::Failure;

pub(crate) trait Service {
    fn client(config: &SdkConfig, access: WriteAccess) -> Self;
}

macro_rules! services {
    ($($sdk:ident),+) => {$(
        impl Service for $sdk::Client {
            fn client(config: &SdkConfig, access: WriteAccess) -> Self {
                let config = $sdk::config::Builder::from(config).interceptor(access);
                Self::from_conf(config.interceptor(RunLabel::current()).build())
            }
        }
    )+};
}
services!(aws_sdk_iam, aws_sdk_ram, aws_sdk_route53);

/// Asked before each attempt of a call that is not a read. With no lease to ask, it refuses.
pub(crate) struct WriteAccess(pub(super) Option<LeaseCheck>);

impl Intercept for WriteAccess {
    fn name(&self) -> &'static str {
        "WriteAccess"
    }

    fn read_before_attempt(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let operation = config.load::<Metadata>().map_or("", Metadata::name);
        match &self.0 {
            _ if is_read(operation) => Ok(()),
            Some(holds_lease) if holds_lease() => Ok(()),
            Some(_) => Err(Failure::lease_lost().into()),
            None => {
                let message = format!("{operation} is a write, and the guard has not permitted it");
                Err(Failure::permanent(Reason::AwsRefused, message).into())
            }
        }
    }
}

pub(super) fn is_read(operation: &str) -> bool {
    ["Get", "List", "Describe", "Search"].iter().any(|verb| operation.starts_with(verb))
        || operation == "GenerateCredentialReport"
}

/// Describes the failure of a call. `doing` completes "AWS refused to".
pub(crate) fn failure<E: CallError>(doing: &str, error: &SdkError<E, HttpResponse>) -> Failure {
    failure_as(doing, Reason::AwsRefused, error)
}

/// The answer to a call, or `None` if AWS gave the error code `absent`.
pub(crate) fn optional<T, E: CallError>(
    doing: &str,
    absent: &str,
    answer: Result<T, SdkError<E, HttpResponse>>,
) -> Result<Option<T>, Failure> {
    match answer {
        Ok(output) => Ok(Some(output)),
        Err(error) if error.code() == Some(absent) => Ok(None),
        Err(error) => Err(failure(doing, &error)),
    }
}

pub(super) fn failure_as<E: CallError>(
    doing: &str,
    otherwise: Reason,
    error: &SdkError<E, HttpResponse>,
) -> Failure {
    let mut causes = std::iter::successors(std::error::Error::source(error), |it| it.source());
    let (code, detail) = (error.code().unwrap_or("no code"), error.message().unwrap_or_default());
    match (causes.find_map(|cause| cause.downcast_ref::<Failure>()), error.raw_response()) {
        (Some(own), _) => own.clone(),
        (_, Some(answer)) => {
            Failure::of_aws(doing, otherwise, answer.status().as_u16(), code, detail)
        }
        (_, None) => Failure::aws_unreachable(doing),
    }
}

pub(crate) trait CallError: ProvideErrorMetadata + std::error::Error + 'static {}
impl<E: ProvideErrorMetadata + std::error::Error + 'static> CallError for E {}

impl std::fmt::Debug for WriteAccess {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("WriteAccess").field(&self.0.is_some()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::aws::Aws;

    async fn iam(access: Option<LeaseCheck>) -> aws_sdk_iam::Client {
        let aws = Aws::load().await;
        assert!(aws.0.endpoint_url().is_some(), "run the tests with scripts/test");
        Service::client(&aws.0, WriteAccess(access))
    }

    #[tokio::test]
    async fn a_client_writes_only_with_permission_and_while_the_lease_holds() {
        let create = async |access| {
            let answer = iam(access).await.create_user().user_name("written").send().await;
            answer.map(drop).map_err(|error| failure("create a user", &error))
        };
        let exists = async || {
            let answer = iam(None).await.get_user().user_name("written").send().await;
            optional("read a user", "NoSuchEntity", answer).unwrap().is_some()
        };

        assert!(create(None).await.unwrap_err().message.contains("the guard has not permitted"));
        assert_eq!(create(Some(Arc::new(|| false))).await, Err(Failure::lease_lost()));
        assert!(!exists().await);
        assert_eq!(create(Some(Arc::new(|| true))).await, Ok(()));
        assert!(exists().await);
    }
}
