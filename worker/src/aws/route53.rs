//! The Route 53 client, with the look-ups of zones that several families need.

use std::sync::Arc;

use aws_sdk_route53::Client;
use aws_sdk_route53::config::http::HttpResponse;
use aws_sdk_route53::config::retry::RetryConfig;
use aws_sdk_route53::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_route53::types::HostedZone;
use tfleet_schemas::{Reason, ZoneVpc};

use super::account::AccountClient;
use super::rate_limit::RateLimiter;
use super::sdk::{CallError, failure_as};
use super::zone_listing::ZoneListing;
use crate::error::Failure;
use crate::guard::Permitted;
use crate::mode::RunMode;
use crate::retry;

const READ_RETRIES: u32 = 4;

#[derive(Debug, Default)]
pub(crate) struct ZoneDetail {
    pub(crate) vpcs: Vec<ZoneVpc>,
    pub(crate) name_servers: Vec<String>,
}

/// An account's Route 53. Each attempt of a call counts against the account's rate limit.
pub(crate) struct Route53 {
    client: Client,
    rate_limiter: RateLimiter,
    pub(super) listing: Arc<ZoneListing>,
    retries: u32,
    is_writer: bool,
}

impl AccountClient {
    pub(crate) async fn route53(&self) -> Result<Route53, Failure> {
        Ok(self.limited(self.reader(None).await?, READ_RETRIES, false))
    }

    pub(crate) async fn route53_writer(
        &self,
        permitted: &Permitted,
        mode: RunMode<'_>,
        retries: u32,
    ) -> Result<Route53, Failure> {
        Ok(self.limited(self.writer(None, permitted, mode).await?, retries, true))
    }

    fn limited(&self, client: Client, retries: u32, is_writer: bool) -> Route53 {
        let client = Client::from_conf(
            client.config().to_builder().retry_config(RetryConfig::disabled()).build(),
        );
        let (rate_limiter, listing) = (self.rate_limiter.clone(), self.zone_listing.clone());
        Route53 { client, rate_limiter, listing, retries, is_writer }
    }
}

impl Route53 {
    /// Makes a call, and repeats it while Route 53 is busy or away. `doing` completes "AWS refused to".
    pub(crate) async fn call<
        T,
        E: CallError,
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    >(
        &self,
        doing: &str,
        send: impl Fn(&Client) -> F,
    ) -> Result<T, Failure> {
        self.attempts(doing, send).await.map_err(|(_, failure)| failure)
    }

    /// The same, with `None` if Route 53 gives the error code `absent`.
    pub(crate) async fn optional<
        T,
        E: CallError,
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    >(
        &self,
        doing: &str,
        absent: &str,
        send: impl Fn(&Client) -> F,
    ) -> Result<Option<T>, Failure> {
        match self.attempts(doing, send).await {
            Err((code, _)) if code == absent => Ok(None),
            answer => answer.map(Some).map_err(|(_, failure)| failure),
        }
    }

    /// Waits until the account may change this many record sets.
    pub(crate) async fn reserve_changes(&self, count: usize) {
        self.rate_limiter.changes.spend(count.try_into().unwrap_or(u32::MAX)).await;
    }

    /// A failure comes with its error code.
    async fn attempts<T, E: CallError, F: Future<Output = Result<T, SdkError<E, HttpResponse>>>>(
        &self,
        doing: &str,
        send: impl Fn(&Client) -> F,
    ) -> Result<T, (String, Failure)> {
        // A refused change has the same reason as when terraform makes it.
        let refusal = if self.is_writer { Reason::TerraformFailed } else { Reason::AwsRefused };
        let (mut attempts, mut may_have_landed) = (0, false);
        loop {
            self.rate_limiter.calls.spend(1).await;
            let error = match Box::pin(send(&self.client)).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let mut failure = failure_as(doing, refusal, &error);
            attempts += 1;
            if failure.reason != Reason::AwsUnavailable || attempts > self.retries {
                // The refusal may be of a repeat. The run's next attempt looks, and plans again.
                failure.transient |= self.is_writer && may_have_landed;
                return Err((error.code().unwrap_or_default().to_owned(), failure));
            }
            may_have_landed |= error.raw_response().is_none_or(|it| it.status().is_server_error());
            tokio::time::sleep(retry::between_calls(attempts)).await;
        }
    }

    /// The ids of the private zones, other than those that another AWS service manages.
    pub(crate) async fn private_zones(&self) -> Result<Vec<String>, Failure> {
        let zones = self.all_zones().await?;
        Ok(zones
            .iter()
            .filter(|zone| is_private(zone) && zone.linked_service().is_none())
            .map(zone_id)
            .collect())
    }

    /// A zone that is gone has neither VPCs nor name servers.
    pub(crate) async fn detail(&self, zone: &str) -> Result<ZoneDetail, Failure> {
        let found = self.optional("read a hosted zone", "NoSuchHostedZone", |it| {
            it.get_hosted_zone().id(zone).send()
        });
        let Some(found) = found.await? else { return Ok(ZoneDetail::default()) };
        let vpcs = found.vpcs().iter().filter_map(|vpc| {
            Some(ZoneVpc {
                id: vpc.vpc_id()?.parse().ok()?,
                region: vpc.vpc_region()?.as_str().parse().ok(),
            })
        });
        let name_servers = found.delegation_set().map(|set| set.name_servers().to_vec());
        Ok(ZoneDetail { vpcs: vpcs.collect(), name_servers: name_servers.unwrap_or_default() })
    }

    pub(crate) async fn is_authorized(&self, zone: &str, vpc: &str) -> Result<bool, Failure> {
        let mut token = None;
        loop {
            let list = |it: &Client| {
                it.list_vpc_association_authorizations()
                    .hosted_zone_id(zone)
                    .set_next_token(token.clone())
                    .send()
            };
            let page = self.call("list a zone's authorizations", list).await?;
            let listed = page.vpcs().iter().any(|each| each.vpc_id() == Some(vpc));
            token = page.next_token;
            if listed || token.is_none() {
                return Ok(listed);
            }
        }
    }

    pub(crate) async fn all_zones(&self) -> Result<Vec<HostedZone>, Failure> {
        let (mut zones, mut marker) = (Vec::new(), None);
        loop {
            let page = self
                .call("list hosted zones", |it| {
                    it.list_hosted_zones().set_marker(marker.clone()).send()
                })
                .await?;
            zones.extend(page.hosted_zones);
            marker = page.next_marker;
            if marker.is_none() {
                return Ok(zones);
            }
        }
    }
}

pub(crate) fn zone_id(zone: &HostedZone) -> String {
    zone.id().trim_start_matches("/hostedzone/").to_owned()
}

pub(crate) fn is_private(zone: &HostedZone) -> bool {
    zone.config().is_some_and(|config| config.private_zone())
}
