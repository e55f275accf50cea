//! Finding the parts of an attachment that exist already, and whose they are.

use tfleet_render::Link;
use tfleet_schemas::{Cidr, Region};

use super::ec2::{AnyAttachment, Ec2, GatewayRoute, RouteTable, Rule, TableUse, VpcAttachment};
use crate::Failure;
use crate::aws::{Found, Sides};

impl Sides<'_> {
    /// `parent` is the id of the share or attachment that the link is part of.
    pub(in crate::aws) async fn find_link(
        self,
        region: &Region,
        link: &Link,
        parent: &str,
    ) -> Result<Option<Found>, Failure> {
        let (hub, spoke, vpc) = (Ec2(self.own, region), Ec2(self.guest, region), self.vpc);
        let uses = |used: &TableUse, table: &str| {
            used.transit_gateway_route_table_id.as_deref() == Some(table)
        };
        let (exists, id) = match link {
            Link::Share { name } => return self.own.find_share(region, name).await,
            Link::Attachment { gateway } => {
                let found = attachment(spoke, vpc, gateway).await?;
                return Ok(found.map(|it| Found {
                    holder: it.holder(),
                    id: it.transit_gateway_attachment_id,
                }));
            }
            Link::Route { table, to } => return route(spoke, vpc, table, to).await,
            Link::Rule { group, from, port } => {
                return rule(if port.is_some() { spoke } else { hub }, group, from, *port).await;
            }
            Link::Shared { entity } => {
                (self.own.is_shared(region, parent, entity).await?, format!("{parent},{entity}"))
            }
            Link::Acceptance { gateway } => {
                let found = attachment(hub, vpc, gateway).await?;
                (found.is_some_and(|it| it.state != "pendingAcceptance"), parent.to_owned())
            }
            Link::Association { gateway, table } => {
                let all = hub.list::<AnyAttachment>(&[("transit-gateway-id", gateway)]).await?;
                let own = all.into_iter().find(|it| it.transit_gateway_attachment_id == parent);
                (
                    own.and_then(|it| it.association).is_some_and(|used| uses(&used, table)),
                    format!("{table}_{parent}"),
                )
            }
            Link::Propagation { table } => {
                let all = hub
                    .list_of::<TableUse>(Some(("TransitGatewayAttachmentId", parent)), &[])
                    .await?;
                (all.iter().any(|used| uses(used, table)), format!("{table}_{parent}"))
            }
            Link::PeerRoute { table, to } => {
                let (subject, exactly) = (
                    ("TransitGatewayRouteTableId", table.as_str()),
                    ("route-search.exact-match", to.as_str()),
                );
                let all = hub.list_of::<GatewayRoute>(Some(subject), &[exactly]).await?;
                (
                    all.iter().any(|it| it.r#type == "static" && !it.state.starts_with("delet")),
                    format!("{table}_{to}"),
                )
            }
            Link::ZoneAuthorization { zone } => {
                (self.own.route53().await?.is_authorized(zone, vpc).await?, format!("{zone}:{vpc}"))
            }
            Link::ZoneAssociation { zone } => {
                let vpcs = self.own.route53().await?.detail(zone).await?.vpcs;
                (vpcs.iter().any(|it| it.id.as_str() == vpc), format!("{zone}:{vpc}:{region}"))
            }
        };
        Ok(exists.then(|| id.into()))
    }
}

async fn attachment(
    ec2: Ec2<'_>,
    vpc: &str,
    gateway: &str,
) -> Result<Option<VpcAttachment>, Failure> {
    let all = ec2.list::<VpcAttachment>(&[("vpc-id", vpc)]).await?;
    Ok(all.into_iter().find(|it| it.is_alive() && it.transit_gateway_id == gateway))
}

/// A route has no tags, so it counts as belonging to the attachment that it leads to.
async fn route(
    spoke: Ec2<'_>,
    vpc: &str,
    table: &str,
    to: &Cidr,
) -> Result<Option<Found>, Failure> {
    let tables = spoke.list::<RouteTable>(&[("vpc-id", vpc)]).await?;
    let mut routes =
        tables.into_iter().filter(|it| it.route_table_id == table).flat_map(|it| it.route_set.item);
    let Some(route) = routes
        .find(|it| is_either(to, [&it.destination_cidr_block, &it.destination_ipv6_cidr_block]))
    else {
        return Ok(None);
    };
    let holder = match &route.transit_gateway_id {
        Some(gateway) => attachment(spoke, vpc, gateway).await?.and_then(|it| it.holder()),
        None => None,
    };
    Ok(Some(Found { id: format!("{table}_{to}"), holder }))
}

async fn rule(
    ec2: Ec2<'_>,
    group: &str,
    from: &Cidr,
    port: Option<(&str, u16)>,
) -> Result<Option<Found>, Failure> {
    let same_traffic = |rule: &Rule| match port {
        Some((protocol, port)) => {
            rule.ip_protocol == protocol && [rule.from_port, rule.to_port] == [Some(port.into()); 2]
        }
        None => rule.ip_protocol == "-1",
    };
    let rules = ec2.list::<Rule>(&[("group-id", group)]).await?;
    let found = rules.into_iter().find(|it| {
        !it.is_egress && same_traffic(it) && is_either(from, [&it.cidr_ipv4, &it.cidr_ipv6])
    });
    Ok(found.map(|it| Found {
        id: it.security_group_rule_id,
        holder: it.description.and_then(|text| text.parse().ok()),
    }))
}

fn is_either(block: &Cidr, listed: [&Option<String>; 2]) -> bool {
    listed.into_iter().flatten().any(|text| text.parse().as_ref() == Ok(block))
}
