//! Finding the parts of an attachment that exist already, and whose they are.

use tfleet_render::TgwPart;
use tfleet_schemas::{Cidr, Reason, Region};

use super::accounts::AccountPair;
use super::ec2::{AnyAttachment, Ec2, GatewayRoute, RouteTable, Rule, TableUse, VpcAttachment};
use super::ram;
use crate::error::Failure;
use crate::families::family::Found;

impl AccountPair<'_> {
    /// `parent` is the id of the share or attachment that the part belongs to, and `routed` that of
    /// the gateway to which the routes lead.
    pub(super) async fn find_part(
        self,
        region: &Region,
        part: &TgwPart,
        parent: &str,
        routed: &str,
    ) -> Result<Option<Found>, Failure> {
        let (hub, spoke, vpc) = (Ec2(self.hub, region), Ec2(self.spoke, region), self.vpc);
        let uses = |used: &TableUse, table: &str| {
            used.transit_gateway_route_table_id.as_deref() == Some(table)
        };
        let (exists, id) = match part {
            TgwPart::Share { name } => {
                return ram::find_share(&self.hub.reader(Some(region)).await?, name).await;
            }
            TgwPart::Attachment { gateway } => {
                let found = attachment(spoke, vpc, gateway).await?;
                return Ok(found.map(|it| Found {
                    tagged_owner: it.tagged_owner(),
                    id: it.transit_gateway_attachment_id,
                }));
            }
            TgwPart::Route { table, to } => return route(spoke, vpc, (table, to), routed).await,
            TgwPart::Rule { group, from, port } => {
                return rule(if port.is_some() { spoke } else { hub }, group, from, *port).await;
            }
            TgwPart::Shared { entity } => (
                ram::association(&self.hub.reader(Some(region)).await?, parent, entity)
                    .await?
                    .is_some(),
                format!("{parent},{entity}"),
            ),
            TgwPart::Acceptance { gateway } => {
                let found = attachment(hub, vpc, gateway).await?;
                (found.is_some_and(|it| it.state != "pendingAcceptance"), parent.to_owned())
            }
            TgwPart::Association { gateway, table } => {
                let all = hub.list::<AnyAttachment>(&[("transit-gateway-id", gateway)]).await?;
                let own = all.into_iter().find(|it| it.transit_gateway_attachment_id == parent);
                (
                    own.and_then(|it| it.association).is_some_and(|used| uses(&used, table)),
                    format!("{table}_{parent}"),
                )
            }
            TgwPart::Propagation { table } => {
                let all = hub
                    .list_of::<TableUse>(Some(("TransitGatewayAttachmentId", parent)), &[])
                    .await?;
                (all.iter().any(|used| uses(used, table)), format!("{table}_{parent}"))
            }
            TgwPart::PeerRoute { table, to } => {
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
            TgwPart::ZoneAuthorization { zone } => {
                (self.hub.route53().await?.is_authorized(zone, vpc).await?, format!("{zone}:{vpc}"))
            }
            TgwPart::ZoneAssociation { zone } => {
                let vpcs = self.hub.route53().await?.detail(zone).await?.vpcs;
                (vpcs.iter().any(|it| it.id.as_str() == vpc), format!("{zone}:{vpc}:{region}"))
            }
        };
        Ok(exists.then(|| id.into()))
    }
}

pub(super) async fn attachment(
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
    (table, to): (&str, &Cidr),
    routed: &str,
) -> Result<Option<Found>, Failure> {
    let tables = spoke.list::<RouteTable>(&[("vpc-id", vpc)]).await?;
    let mut routes =
        tables.into_iter().filter(|it| it.route_table_id == table).flat_map(|it| it.route_set.item);
    let Some(route) =
        routes.find(|it| it.destination().as_ref() == Some(to) && !it.is_propagated())
    else {
        return Ok(None);
    };
    let tagged_owner = match &route.transit_gateway_id {
        Some(gateway) => attachment(spoke, vpc, gateway).await?.and_then(|it| it.tagged_owner()),
        None => None,
    };
    // To adopt it would be to send its traffic elsewhere.
    if tagged_owner.is_none() && route.transit_gateway_id.as_deref() != Some(routed) {
        let why = format!(
            "{table} already has a route to {to}, which does not lead to {routed}: remove it"
        );
        return Err(Failure::permanent(Reason::AlreadyExists, why));
    }
    Ok(Some(Found { id: format!("{table}_{to}"), tagged_owner }))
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
    let found = rules
        .into_iter()
        .find(|it| !it.is_egress && same_traffic(it) && it.source().as_ref() == Some(from));
    Ok(found.map(|it| Found {
        id: it.security_group_rule_id,
        tagged_owner: it.description.and_then(|text| text.parse().ok()),
    }))
}
