//! Turns what a `tgw_attachment` describes into ids. Any call that fails ends the whole look-up.

use std::collections::BTreeMap;

use tfleet_schemas::{Attachment, AttachmentSpec, Gateway, Network, Peer, PrivateZones, Region};

use super::accounts::AccountPair;
use super::choose;
use super::ec2::{self, Ec2, Peering, RouteTable, SecurityGroup, Subnet, VpcAttachment};
use crate::error::Failure;

impl AccountPair<'_> {
    /// Repeats the choices of `earlier` wherever they are still possible.
    pub(super) async fn look_up(
        self,
        resource: &Attachment,
        earlier: Option<&Network>,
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
            gateways: gateways.into_iter().map(Gateway::from).collect(),
            peers: Vec::new(),
            default_groups: BTreeMap::new(),
            vpc: vpc.vpc_id,
            cidr: vpc.cidr_block,
        };
        if spec.peer_routes || spec.open_default_groups {
            self.add_neighbours(spec, &mut network).await?;
        }
        Ok(network)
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
                    network
                        .default_groups
                        .extend(default.map(|group| (group.group_id, region.clone())));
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

impl From<ec2::Gateway> for Gateway {
    fn from(gateway: ec2::Gateway) -> Self {
        Self {
            id: gateway.transit_gateway_id,
            default_association: gateway.options.default_route_table_association == "enable",
            default_propagation: gateway.options.default_route_table_propagation == "enable",
        }
    }
}

async fn subnets(
    spoke: Ec2<'_>,
    spec: &AttachmentSpec,
    vpc: &str,
    earlier: Option<&Network>,
) -> Result<Vec<String>, Failure> {
    let mut all = spoke.list::<Subnet>(&[("vpc-id", vpc)]).await?;
    if all.is_empty() {
        return Err(choose::not_found(vpc, "subnet", std::iter::empty()));
    } else if !spec.subnets.is_empty() {
        return choose::among(
            &spec.subnets,
            all.into_iter().map(|subnet| subnet.subnet_id).collect(),
            "subnet",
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
        all.into_iter().map(|table| table.route_table_id).collect(),
        "route table",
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
