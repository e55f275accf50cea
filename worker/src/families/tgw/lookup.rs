//! Turns what a `tgw_attachment` describes into ids. Any call that fails ends the whole look-up.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{
    Attachment, AttachmentSpec, Cidr, Gateway, GatewayTableId, Network, Peer, PrivateZones, Reason,
    Region,
};
use tfleet_terraform::State;

use super::accounts::AccountPair;
use super::choose;
use super::ec2::{self, Ec2, Peering, RouteTable, Rule, SecurityGroup, Subnet, VpcAttachment};
use crate::error::Failure;

/// One that has only IPv6 addresses takes no attachment.
const SUBNET: &str = "IPv4 subnet";

/// What the state has objects for.
pub(super) struct Stored {
    /// These two are the ids of a gateway's route tables.
    associations: BTreeSet<String>,
    propagations: BTreeSet<String>,
    /// The ARNs of the gateways in the resource's own share.
    shared: BTreeSet<String>,
}

impl Stored {
    pub(super) fn new(state: &State) -> Self {
        let all = |resource_type: &str, attribute| {
            let objects = state.addresses().filter(|it| it.resource_type() == resource_type);
            objects.filter_map(|it| state.attribute(it, attribute)).collect()
        };
        let table = "transit_gateway_route_table_id";
        Self {
            associations: all("aws_ec2_transit_gateway_route_table_association", table),
            propagations: all("aws_ec2_transit_gateway_route_table_propagation", table),
            shared: all("aws_ram_resource_association", "resource_arn"),
        }
    }
}

impl AccountPair<'_> {
    /// Repeats the choices of `earlier` wherever they are still possible.
    pub(super) async fn look_up(
        self,
        resource: &Attachment,
        earlier: Option<&Network>,
        stored: &Stored,
    ) -> Result<Network, Failure> {
        let (spec, owner) = (&resource.spec, &self.hub.account);
        let region = spec.region.as_ref().unwrap_or(&owner.region);
        let (hub, spoke) = (Ec2(self.hub, region), Ec2(self.spoke, region));
        let [hub_place, spoke_place] =
            [&resource.account, resource.vpc_account()].map(|name| format!("{name} in {region}"));

        let (mut gateways, vpcs) =
            tokio::try_join!(hub.list::<ec2::Gateway>(&[]), spoke.list(&[]))?;
        gateways.retain(|gateway| gateway.owner_id == owner.id.as_str());
        let routed = earlier.and_then(|earlier| Some(earlier.gateways.first()?.id.as_str()));
        let gateways = choose::gateways(&spec.transit_gateway, gateways, routed, &hub_place)?;
        let vpc = choose::vpc(&spec.vpc.selector, vpcs, &spoke_place)?;

        let mut network = Network {
            region: region.clone(),
            vpc_account: self.spoke.account.id.clone(),
            subnets: subnets(spoke, spec, &vpc.vpc_id, earlier).await?,
            route_tables: route_tables(spoke, spec, &vpc.vpc_id).await?,
            named_groups: named_groups(spoke, spec, &vpc.vpc_id).await?,
            zones: self.zones(resource, &vpc.vpc_id, earlier).await?,
            gateways: self.gateways(spec, region, gateways, stored).await?,
            other_tags: None,
            peers: Vec::new(),
            default_groups: BTreeMap::new(),
            vpc: vpc.vpc_id,
            cidr: vpc.cidr_block,
        };
        if spec.peer_routes || spec.open_default_groups {
            self.add_neighbours(spec, &mut network).await?;
        }
        if spec.adopt || earlier.is_some_and(|it| it.other_tags.is_some()) {
            network.other_tags = Some(self.tag_keys(&network).await?);
        }
        Ok(network)
    }

    async fn gateways(
        self,
        spec: &AttachmentSpec,
        region: &Region,
        listed: Vec<ec2::Gateway>,
        stored: &Stored,
    ) -> Result<Vec<Gateway>, Failure> {
        let names = |declared: &[GatewayTableId], stored: &BTreeSet<String>, table: &String| {
            declared.iter().any(|it| it.as_str() == table) || stored.contains(table)
        };
        // A table that the state has counts only for as long as the resource names none.
        let none = &BTreeSet::new();
        let associated = spec.association.as_ref().map_or(&stored.associations, |_| none);
        let propagated = spec.propagations.as_ref().map_or(&stored.propagations, |_| none);

        let mut gateways = Vec::new();
        for ec2::Gateway { transit_gateway_id: id, transit_gateway_arn: arn, options, .. } in listed
        {
            let needs_share = self.spoke.account.id != self.hub.account.id;
            gateways.push(Gateway {
                default_association: options.default_route_table_association == "enable",
                default_propagation: options.default_route_table_propagation == "enable",
                named_association: (options.association_default_route_table_id)
                    .filter(|it| names(spec.association.as_slice(), associated, it)),
                named_propagation: (options.propagation_default_route_table_id).filter(|it| {
                    names(spec.propagations.as_deref().unwrap_or_default(), propagated, it)
                }),
                is_shared: needs_share
                    && !stored.shared.contains(&arn)
                    && self.is_shared_by_others(region, &arn).await?,
                id,
            });
        }
        Ok(gateways)
    }

    /// Each account has tags of its own for an attachment.
    async fn tag_keys(self, network: &Network) -> Result<BTreeSet<String>, Failure> {
        let mut keys = BTreeSet::new();
        for account in [self.hub, self.spoke] {
            let all = Ec2(account, &network.region)
                .list::<VpcAttachment>(&[("vpc-id", &network.vpc)])
                .await?;
            keys.extend(all.into_iter().flat_map(|it| it.tag_set.item).map(|it| it.key));
        }
        Ok(keys)
    }

    async fn add_neighbours(
        self,
        spec: &AttachmentSpec,
        network: &mut Network,
    ) -> Result<(), Failure> {
        let owner = self.hub.account.id.as_str();
        let mut reachable: BTreeMap<_, Region> =
            network.gateways.iter().map(|it| (it.id.clone(), network.region.clone())).collect();
        let mut peerings = Ec2(self.hub, &network.region).list::<Peering>(&[]).await?;
        peerings.retain(|peering| ["available", "modifying"].contains(&peering.state.as_str()));
        peerings.sort_by_key(|peering| peering.transit_gateway_attachment_id.clone());

        for Peering {
            transit_gateway_attachment_id: attachment,
            requester_tgw_info: one,
            accepter_tgw_info: other,
            ..
        } in &peerings
        {
            let is_attached = |end: &ec2::PeeringEnd| {
                network.gateways.iter().any(|it| it.id == end.transit_gateway_id)
            };
            let far = [(one, other), (other, one)].into_iter().find(|(near, _)| is_attached(near));
            let Some((_, far)) =
                far.filter(|(_, far)| far.owner_id == owner && !far.transit_gateway_id.is_empty())
            else {
                continue;
            };
            reachable.insert(far.transit_gateway_id.clone(), far.region.clone());
            if spec.peer_routes && far.region != network.region {
                let found = Ec2(self.hub, &far.region)
                    .list::<ec2::Gateway>(&[("transit-gateway-id", &far.transit_gateway_id)])
                    .await?;
                let options = found
                    .into_iter()
                    .map(|gateway| gateway.options)
                    .filter(|it| it.default_route_table_association == "enable");
                let tables =
                    options.filter_map(|options| options.association_default_route_table_id);
                network.peers.extend(tables.map(|table| Peer {
                    region: far.region.clone(),
                    table,
                    attachment: attachment.clone(),
                }));
            }
        }

        for (gateway, region) in reachable.iter().filter(|_| spec.open_default_groups) {
            let ec2 = Ec2(self.hub, region);
            for attached in ec2.list::<VpcAttachment>(&[("transit-gateway-id", gateway)]).await? {
                if attached.is_alive()
                    && attached.vpc_owner_id == owner
                    && attached.vpc_id != network.vpc
                {
                    let groups = ec2.list::<SecurityGroup>(&[("vpc-id", &attached.vpc_id)]).await?;
                    let default = groups.into_iter().find(|group| group.group_name == "default");
                    if let Some(SecurityGroup { group_id, .. }) = default
                        && needs_rule(ec2, &group_id, &network.cidr).await?
                    {
                        network.default_groups.insert(group_id, region.clone());
                    }
                }
            }
        }
        Ok(())
    }

    async fn zones(
        self,
        resource: &Attachment,
        vpc: &str,
        earlier: Option<&Network>,
    ) -> Result<Vec<String>, Failure> {
        let given = match &resource.spec.private_zones {
            Some(PrivateZones::Listed(zones)) if !zones.is_empty() => &zones[..],
            Some(PrivateZones::All) => &[],
            _ => return Ok(Vec::new()),
        };
        let route53 = self.hub.route53().await?;
        let mut zones = Vec::new();
        for zone in choose::among(
            given,
            route53.private_zones().await?,
            "private zone",
            resource.account.as_str(),
        )? {
            // With `all`, a zone that somebody else has associated with this VPC is left out, so
            // that tfleet never removes that association.
            let is_ours = !given.is_empty()
                || earlier.is_some_and(|it| it.vpc == vpc && it.zones.contains(&zone));
            if is_ours || route53.detail(&zone).await?.vpcs.iter().all(|it| it.id.as_str() != vpc) {
                zones.push(zone);
            }
        }
        Ok(zones)
    }
}

/// A group needs no rule for the VPC if it admits a wider block. One that is full stops the run here,
/// before anything is made.
async fn needs_rule(ec2: Ec2<'_>, group: &str, vpc: &Cidr) -> Result<bool, Failure> {
    let mut rules = ec2.list::<Rule>(&[("group-id", group)]).await?;
    // The quota holds for IPv4 and for IPv6 apart.
    rules.retain(|it| !it.is_egress && it.cidr_ipv6.is_none());
    let admitted =
        Vec::from_iter(rules.iter().filter(|it| it.ip_protocol == "-1").filter_map(Rule::source));
    let quota = ec2.0.account.rules_per_security_group;
    if admitted.iter().any(|it| it.covers(vpc)) {
        return Ok(admitted.contains(vpc));
    } else if rules.len() != quota.get() as usize {
        // A group with more rules shows that the quota has been raised.
        return Ok(true);
    }
    let why = format!(
        "{group} has {quota} inbound rules, which is its quota: give it one rule for a block that \
         covers {vpc}, or raise the quota and the account's rules_per_security_group"
    );
    Err(Failure::permanent(Reason::Conflict, why))
}

async fn subnets(
    spoke: Ec2<'_>,
    spec: &AttachmentSpec,
    vpc: &str,
    earlier: Option<&Network>,
) -> Result<Vec<String>, Failure> {
    let mut all = spoke.list::<Subnet>(&[("vpc-id", vpc)]).await?;
    all.retain(|subnet| !subnet.ipv6_native);
    if all.is_empty() {
        return Err(choose::not_found(vpc, SUBNET, std::iter::empty()));
    } else if !spec.subnets.is_empty() {
        return choose::among(
            &spec.subnets,
            all.into_iter().map(|subnet| subnet.subnet_id).collect(),
            SUBNET,
            vpc,
        );
    }
    let in_use = match earlier {
        Some(earlier) => earlier.subnets.clone(),
        None => {
            let attached = spoke.list::<VpcAttachment>(&[("vpc-id", vpc)]).await?;
            attached
                .into_iter()
                .filter(VpcAttachment::is_alive)
                .flat_map(|it| it.subnet_ids.item)
                .collect()
        }
    };
    // A Local Zone or a Wavelength Zone has a longer name, and takes no attachment.
    all.retain(|subnet| subnet.availability_zone.len() == spoke.1.as_str().len() + 1);
    Ok(choose::subnets(&all, &in_use))
}

async fn route_tables(
    spoke: Ec2<'_>,
    spec: &AttachmentSpec,
    vpc: &str,
) -> Result<Vec<String>, Failure> {
    if spec.routes.is_empty() {
        return Ok(Vec::new());
    }
    let all = spoke.list::<RouteTable>(&[("vpc-id", vpc)]).await?;
    choose::among(
        &spec.route_tables,
        all.into_iter().filter(|it| !it.is_edge()).map(|table| table.route_table_id).collect(),
        "route table for subnets",
        vpc,
    )
}

async fn named_groups(
    spoke: Ec2<'_>,
    spec: &AttachmentSpec,
    vpc: &str,
) -> Result<BTreeMap<String, String>, Failure> {
    if spec.ingress.is_empty() {
        return Ok(BTreeMap::new());
    }
    let all = spoke.list::<SecurityGroup>(&[("vpc-id", vpc)]).await?;
    let find = |name: &String| {
        let found = all.iter().find(|group| group.group_id == *name || group.group_name == *name);
        let there = all.iter().map(|group| format!("{} ({})", group.group_name, group.group_id));
        let found = found
            .ok_or_else(|| choose::not_found(vpc, &format!("security group {name}"), there))?;
        Ok((name.clone(), found.group_id.clone()))
    };
    spec.ingress.iter().map(|rule| find(&rule.group)).collect()
}
