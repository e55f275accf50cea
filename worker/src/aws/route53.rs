//! The Route 53 client, with the look-ups of zones that several families need.

use aws_sdk_route53::Client;
use aws_sdk_route53::error::ProvideErrorMetadata;
use aws_sdk_route53::types::HostedZone;
use tfleet_schemas::ZoneVpc;

use super::account::AccountClient;
use super::rate_limit::RateLimiter;
use super::sdk::failure;
use crate::error::Failure;

#[derive(Debug, Default)]
pub(crate) struct ZoneDetail {
    pub(crate) vpcs: Vec<ZoneVpc>,
    pub(crate) name_servers: Vec<String>,
}

/// An account's Route 53, within its rate limit.
pub(crate) struct Route53 {
    client: Client,
    rate_limiter: RateLimiter,
}

impl AccountClient {
    pub(crate) async fn route53(&self) -> Result<Route53, Failure> {
        Ok(self.limited(self.reader(None).await?))
    }

    pub(crate) fn limited(&self, client: Client) -> Route53 {
        Route53 { client, rate_limiter: self.rate_limiter.clone() }
    }
}

impl Route53 {
    /// The client, for one call.
    pub(crate) async fn next_call(&self) -> &Client {
        self.rate_limiter.acquire(1).await;
        &self.client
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
        let found = match self.next_call().await.get_hosted_zone().id(zone).send().await {
            Err(error) if error.code() == Some("NoSuchHostedZone") => {
                return Ok(ZoneDetail::default());
            }
            found => found.map_err(|error| failure("read a hosted zone", &error))?,
        };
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
            let listing =
                self.next_call().await.list_vpc_association_authorizations().hosted_zone_id(zone);
            let page = listing.set_next_token(token).send().await;
            let page = page.map_err(|error| failure("list a zone's authorizations", &error))?;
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
            let page = self.next_call().await.list_hosted_zones().set_marker(marker).send().await;
            let page = page.map_err(|error| failure("list hosted zones", &error))?;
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
