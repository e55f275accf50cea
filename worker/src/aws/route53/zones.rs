//! Hosted zones and health checks.

use aws_sdk_route53::error::ProvideErrorMetadata;
use aws_sdk_route53::types::HostedZone;
use tfleet_render::RecordSet;
use tfleet_schemas::{Account, DnsName, Reason, VpcId, ZoneVpc};

use super::Route53;
use crate::aws::{Access, Aws, failure};
use crate::{Failure, Settings};

/// A zone as Route 53 has it.
#[derive(Debug, Clone)]
pub struct LiveZone {
    pub id: String,
    pub domain: DnsName,
    /// It is public if it has none.
    pub vpcs: Vec<ZoneVpc>,
    pub sets: Vec<RecordSet>,
}

#[derive(Debug, Default)]
pub(crate) struct ZoneDetail {
    pub(crate) vpcs: Vec<ZoneVpc>,
    pub(crate) name_servers: Vec<String>,
}

impl Aws {
    /// The account's zones whose domains are `wanted`, with their record sets.
    pub async fn zones(
        &self,
        account: &Account,
        settings: &Settings,
        wanted: impl Fn(&DnsName) -> bool,
    ) -> Result<Vec<LiveZone>, Failure> {
        let route53 = Access::new(self, account, settings, None).route53().await?;
        let mut zones = Vec::new();
        for zone in route53.all_zones().await? {
            let Some(domain) = zone.name().parse().ok().filter(&wanted) else { continue };
            let id = id_of(&zone);
            let vpcs = if is_private(&zone) { route53.detail(&id).await?.vpcs } else { Vec::new() };
            let sets = route53.list(&id, None).await?.into_iter().map(|live| live.set).collect();
            zones.push(LiveZone { id, domain, vpcs, sets });
        }
        Ok(zones)
    }
}

impl Route53 {
    /// The public zone of a domain or, given `vpcs`, the private one that has any of them.
    pub(crate) async fn find_zone(
        &self,
        domain: &DnsName,
        vpcs: &[VpcId],
    ) -> Result<Option<String>, Failure> {
        let listed =
            self.turn().await.list_hosted_zones_by_name().dns_name(domain.escaped()).send().await;
        let listed =
            listed.map_err(|error| failure("list hosted zones", Reason::BadCredentials, &error))?;
        let mut ids = Vec::new();
        for zone in listed.hosted_zones() {
            if zone.name().parse().as_ref() == Ok(domain)
                && is_private(zone) != vpcs.is_empty()
                && (vpcs.is_empty()
                    || self.detail(&id_of(zone)).await?.vpcs.iter().any(|it| vpcs.contains(&it.id)))
            {
                ids.push(id_of(zone));
            }
        }
        if ids.len() > 1 {
            let message = format!(
                "several zones are named {domain} ({}): remove all but one",
                ids.join(", ")
            );
            return Err(Failure::permanent(Reason::AlreadyExists, message));
        }
        Ok(ids.pop())
    }

    /// The ids of the private zones, other than those that another AWS service manages.
    pub(crate) async fn private_zones(&self) -> Result<Vec<String>, Failure> {
        let zones = self.all_zones().await?;
        Ok(zones
            .iter()
            .filter(|zone| is_private(zone) && zone.linked_service().is_none())
            .map(id_of)
            .collect())
    }

    /// A zone that is gone has neither VPCs nor name servers.
    pub(crate) async fn detail(&self, zone: &str) -> Result<ZoneDetail, Failure> {
        let found = match self.turn().await.get_hosted_zone().id(zone).send().await {
            Err(error) if error.code() == Some("NoSuchHostedZone") => {
                return Ok(ZoneDetail::default());
            }
            found => found
                .map_err(|error| failure("read a hosted zone", Reason::BadCredentials, &error))?,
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
                self.turn().await.list_vpc_association_authorizations().hosted_zone_id(zone);
            let page = listing.set_next_token(token).send().await;
            let page = page.map_err(|error| {
                failure("list a zone's authorizations", Reason::BadCredentials, &error)
            })?;
            let listed = page.vpcs().iter().any(|each| each.vpc_id() == Some(vpc));
            token = page.next_token;
            if listed || token.is_none() {
                return Ok(listed);
            }
        }
    }

    pub(crate) async fn find_health_check(
        &self,
        reference: &str,
    ) -> Result<Option<String>, Failure> {
        let mut marker = None;
        loop {
            let page = self
                .turn()
                .await
                .list_health_checks()
                .max_items(1000)
                .set_marker(marker)
                .send()
                .await;
            let page = page
                .map_err(|error| failure("list health checks", Reason::BadCredentials, &error))?;
            let found = page
                .health_checks
                .into_iter()
                .find(|check| check.caller_reference.starts_with(reference));
            marker = page.next_marker;
            if found.is_some() || marker.is_none() {
                return Ok(found.map(|check| check.id));
            }
        }
    }

    async fn all_zones(&self) -> Result<Vec<HostedZone>, Failure> {
        let (mut zones, mut marker) = (Vec::new(), None);
        loop {
            let page = self.turn().await.list_hosted_zones().set_marker(marker).send().await;
            let page =
                page.map_err(|error| failure("list hosted zones", Reason::BadCredentials, &error))?;
            zones.extend(page.hosted_zones);
            marker = page.next_marker;
            if marker.is_none() {
                return Ok(zones);
            }
        }
    }
}

fn id_of(zone: &HostedZone) -> String {
    zone.id().trim_start_matches("/hostedzone/").to_owned()
}

fn is_private(zone: &HostedZone) -> bool {
    zone.config().is_some_and(|config| config.private_zone())
}
