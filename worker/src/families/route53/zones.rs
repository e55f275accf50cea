//! Finding, reading, making and deleting hosted zones.

use std::collections::BTreeMap;

use aws_sdk_route53::Client;
use aws_sdk_route53::types::{
    self, AcceleratedRecoveryStatus, ChangeInfo, HostedZoneConfig, ResourceTagSet, TagResourceType,
    Vpc,
};
use serde::{Deserialize, Serialize};
use tfleet_schemas::{DnsName, Reason, VpcId};

use super::sets;
use crate::aws::{EventStamp, Route53, zone_id};
use crate::error::Failure;

/// What the provider gives a zone that has none in its configuration.
const COMMENT: &str = "Managed by Terraform";

pub(super) type Tags = BTreeMap<String, String>;

/// A zone's attributes, as the provider has them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HostedZone {
    arn: String,
    comment: String,
    delegation_set_id: Option<String>,
    enable_accelerated_recovery: bool,
    force_destroy: Option<bool>,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) name_servers: Vec<String>,
    primary_name_server: String,
    tags: Option<Tags>,
    tags_all: Tags,
    timeouts: (),
    pub(super) vpc: Vec<Association>,
    zone_id: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Association {
    pub(super) vpc_id: String,
    pub(super) vpc_region: String,
}

impl HostedZone {
    /// One that is yet to be created.
    pub(super) fn new(domain: &DnsName, vpc: Vec<Association>) -> Self {
        Self {
            name: domain.escaped(),
            vpc,
            comment: COMMENT.to_owned(),
            force_destroy: Some(false),
            ..Self::default()
        }
    }

    /// `known` has what only the state says of it.
    pub(super) async fn read(
        route53: &Route53,
        partition: &str,
        id: &str,
        known: &Self,
    ) -> Result<Option<Self>, Failure> {
        known.read_with(route53, partition, id, None).await
    }

    /// The public zone that an earlier listing for `event` had for a domain, if it still exists.
    pub(super) async fn offered(
        route53: &Route53,
        partition: &str,
        domain: &DnsName,
        event: EventStamp,
    ) -> Result<Option<Self>, Failure> {
        let Some(offer) = route53.offer(domain, event).await else { return Ok(None) };
        Self::default().read_with(route53, partition, &offer.id, offer.tags).await
    }

    async fn read_with(
        &self,
        route53: &Route53,
        partition: &str,
        id: &str,
        listed_tags: Option<ResourceTagSet>,
    ) -> Result<Option<Self>, Failure> {
        let found = route53.optional("read a hosted zone", "NoSuchHostedZone", |it| {
            it.get_hosted_zone().id(id).send()
        });
        let Some(found) = found.await? else { return Ok(None) };
        let Some(zone) = &found.hosted_zone else { return Ok(None) };
        let mut vpc = Vec::from_iter(found.vpcs().iter().map(|it| Association {
            vpc_id: it.vpc_id().unwrap_or_default().to_owned(),
            vpc_region: it.vpc_region().map(ToString::to_string).unwrap_or_default(),
        }));
        vpc.sort();
        let tags_all = match listed_tags {
            None => tags(route53, TagResourceType::Hostedzone, id).await?,
            listed => own_tags(listed),
        };
        let mut read = Self { vpc, tags: Some(tags_all.clone()), tags_all, ..self.clone() };
        read.fill_in(partition, zone, found.delegation_set());
        read.read_private_name_servers(route53).await?;
        Ok(Some(read))
    }

    /// Creates it with its first VPC. `reference` makes a repeat of the call harmless.
    pub(super) async fn create(
        &self,
        route53: &Route53,
        partition: &str,
        reference: &str,
    ) -> Result<(Self, Option<ChangeInfo>), Failure> {
        let first = self.vpc.first();
        let config = HostedZoneConfig::builder()
            .comment(&self.comment)
            .private_zone(first.is_some())
            .build();
        let send = |it: &Client| {
            let zone = it.create_hosted_zone().name(&self.name).caller_reference(reference);
            zone.hosted_zone_config(config.clone()).set_vpc(first.map(Association::for_sdk)).send()
        };
        let made = route53.call("create a hosted zone", send).await?;
        let mut created = Self { vpc: Vec::from_iter(first.cloned()), ..self.clone() };
        made.hosted_zone()
            .into_iter()
            .for_each(|it| created.fill_in(partition, it, made.delegation_set()));
        // A failure must not look like a refusal to create it.
        let read = created.read_private_name_servers(route53).await;
        read.map_err(|failure| Failure { transient: true, ..failure })?;
        Ok((created, made.change_info))
    }

    /// Takes one step towards `wanted`. A private zone has to keep a VPC, so additions come first.
    pub(super) async fn change_one_vpc(
        &mut self,
        route53: &Route53,
        wanted: &[Association],
    ) -> Result<Option<ChangeInfo>, Failure> {
        let id = &self.id;
        if let Some(new) = wanted.iter().find(|it| !self.vpc.contains(it)) {
            let send = |it: &Client| {
                it.associate_vpc_with_hosted_zone().hosted_zone_id(id).vpc(new.for_sdk()).send()
            };
            let change = route53.call("associate a VPC with the zone", send).await?.change_info;
            self.vpc.push(new.clone());
            self.vpc.sort();
            return Ok(change);
        }
        let Some(index) = self.vpc.iter().position(|it| !wanted.contains(it)) else {
            return Ok(None);
        };
        let old = self.vpc[index].for_sdk();
        let send = |it: &Client| {
            it.disassociate_vpc_from_hosted_zone().hosted_zone_id(id).vpc(old.clone()).send()
        };
        let change = route53.call("disassociate a VPC from the zone", send).await?.change_info;
        self.vpc.remove(index);
        Ok(change)
    }

    pub(super) async fn delete(&self, route53: &Route53) -> Result<Option<ChangeInfo>, Failure> {
        let send = |it: &Client| it.delete_hosted_zone().id(&self.id).send();
        Ok(route53
            .optional("delete the hosted zone", "NoSuchHostedZone", send)
            .await?
            .and_then(|it| it.change_info))
    }

    fn fill_in(
        &mut self,
        partition: &str,
        zone: &types::HostedZone,
        delegation: Option<&types::DelegationSet>,
    ) {
        (self.id, self.zone_id) = (zone_id(zone), zone_id(zone));
        self.arn = format!("arn:{partition}:route53:::hostedzone/{}", self.id);
        self.name = zone.name().trim_end_matches('.').to_owned();
        self.comment = zone.config().and_then(|it| it.comment()).unwrap_or_default().to_owned();
        let recovery = zone.features().and_then(|it| it.accelerated_recovery_status());
        self.enable_accelerated_recovery = recovery == Some(&AcceleratedRecoveryStatus::Enabled);
        let set_id = delegation.and_then(|it| it.id()).unwrap_or_default();
        self.delegation_set_id = Some(set_id.trim_start_matches("/delegationset/").to_owned());
        self.set_name_servers(delegation.map(|it| it.name_servers().to_vec()).unwrap_or_default());
    }

    /// A private zone has no delegation set.
    async fn read_private_name_servers(&mut self, route53: &Route53) -> Result<(), Failure> {
        if let Some(apex) = self.name.parse().ok().filter(|_| !self.vpc.is_empty()) {
            let sets = sets::list(route53, &self.id, Some(&apex)).await?.unwrap_or_default();
            let servers =
                sets.iter().find(|it| it.set.r#type == "NS").map(|it| it.set.provider_values());
            self.set_name_servers(servers.unwrap_or_default());
        }
        Ok(())
    }

    fn set_name_servers(&mut self, servers: Vec<String>) {
        self.primary_name_server = servers.first().cloned().unwrap_or_default();
        self.name_servers = servers;
        self.name_servers.sort();
    }
}

impl Association {
    fn for_sdk(&self) -> Vpc {
        Vpc::builder().vpc_id(&self.vpc_id).vpc_region(self.vpc_region.as_str().into()).build()
    }
}

pub(super) async fn tags(
    route53: &Route53,
    kind: TagResourceType,
    id: &str,
) -> Result<Tags, Failure> {
    let send = |it: &Client| {
        it.list_tags_for_resource().resource_type(kind.clone()).resource_id(id).send()
    };
    Ok(own_tags(route53.call("list tags", send).await?.resource_tag_set))
}

/// Without AWS's own, which the provider hides too.
fn own_tags(set: Option<ResourceTagSet>) -> Tags {
    let tags = set
        .and_then(|it| it.tags)
        .into_iter()
        .flatten()
        .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())));
    tags.filter(|(key, _)| !key.starts_with("aws:")).collect()
}

/// Whether a public zone is signed, or has a key to be signed with.
pub(super) async fn has_dnssec(route53: &Route53, id: &str) -> Result<bool, Failure> {
    let send = |it: &Client| it.get_dnssec().hosted_zone_id(id).send();
    let found =
        route53.optional("say whether the zone has DNSSEC", "NoSuchHostedZone", send).await?;
    let is_signing = |status: Option<&str>| status.is_some_and(|it| it != "NOT_SIGNING");
    Ok(found.is_some_and(|it| {
        !it.key_signing_keys().is_empty()
            || is_signing(it.status().and_then(|it| it.serve_signature()))
    }))
}

/// The public zone of a domain or, given `vpcs`, the private one that has any of them.
pub(super) async fn find_zone(
    route53: &Route53,
    domain: &DnsName,
    vpcs: &[VpcId],
    event: Option<EventStamp>,
) -> Result<Option<String>, Failure> {
    let mut ids = Vec::new();
    for zone in route53.zones_named(domain, event).await? {
        if zone.is_private != vpcs.is_empty()
            && (vpcs.is_empty()
                || route53.detail(&zone.id).await?.vpcs.iter().any(|it| vpcs.contains(&it.id)))
        {
            ids.push(zone.id);
        }
    }
    if ids.len() > 1 {
        let message =
            format!("several zones are named {domain} ({}): remove all but one", ids.join(", "));
        return Err(Failure::permanent(Reason::AlreadyExists, message));
    }
    Ok(ids.pop())
}
