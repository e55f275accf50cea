//! The listings of EC2 that attachments need, with only the fields that they need.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tfleet_render::OWNER_TAG;
use tfleet_schemas::{Cidr, Reason, Region, ResourceKey};

use crate::aws::{AccountClient, Query};
use crate::error::Failure;

/// One account in one region.
#[derive(Clone, Copy)]
pub(super) struct Ec2<'a>(pub(super) &'a AccountClient, pub(super) &'a Region);

pub(super) trait Listed: DeserializeOwned {
    const ACTION: &str;
}

/// An answer that lacks the list is an error, never an empty list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(
        alias = "routeSet",
        alias = "routeTableSet",
        alias = "securityGroupInfo",
        alias = "securityGroupRuleSet"
    )]
    #[serde(
        alias = "subnetSet",
        alias = "transitGatewayAttachmentPropagations",
        alias = "transitGatewayAttachments"
    )]
    #[serde(
        alias = "transitGatewayPeeringAttachments",
        alias = "transitGatewaySet",
        alias = "transitGatewayVpcAttachments"
    )]
    vpc_set: List<T>,
    next_token: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct List<T> {
    #[serde(default = "Vec::new")]
    pub(super) item: Vec<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { item: Vec::new() }
    }
}

impl Ec2<'_> {
    pub(super) async fn list<T: Listed>(self, filters: &[(&str, &str)]) -> Result<Vec<T>, Failure> {
        self.list_of(None, filters).await
    }

    /// `subject` is the parameter that says whose items to list.
    pub(super) async fn list_of<T: Listed>(
        self,
        subject: Option<(&str, &str)>,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Failure> {
        let (mut items, mut token) = (Vec::new(), None::<String>);
        loop {
            let next = token.as_deref().map(|token| ("NextToken", token));
            let parameters = [("Version", "2016-11-15")].into_iter().chain(subject).chain(next);
            let query =
                Query { region: self.1, action: T::ACTION, parameters: form(parameters, filters) };
            let page: Page<T> =
                quick_xml::de::from_str(&self.0.query_ec2(query).await?).map_err(|error| {
                    Failure::transient(
                        Reason::AwsUnavailable,
                        format!("the answer to {} cannot be read: {error}", T::ACTION),
                    )
                })?;
            items.extend(page.vpc_set.item);
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(items);
            }
        }
    }
}

fn form<'a>(
    parameters: impl Iterator<Item = (&'a str, &'a str)>,
    filters: &[(&str, &str)],
) -> String {
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.extend_pairs(parameters);
    for ((name, value), number) in filters.iter().zip(1..) {
        form.append_pair(&format!("Filter.{number}.Name"), name)
            .append_pair(&format!("Filter.{number}.Value.1"), value);
    }
    form.finish()
}

macro_rules! items {
    ($($name:ident $(= $action:literal)? { $($(#[$attribute:meta])* $field:ident: $kind:ty),* $(,)? })+) => {$(
        #[derive(Debug, Clone, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub(super) struct $name { $($(#[$attribute])* pub(super) $field: $kind),* }
        $(impl Listed for $name { const ACTION: &str = $action; })?
    )+};
}

items! {
    Tag { key: String, #[serde(default)] value: String }
    Gateway = "DescribeTransitGateways" {
        transit_gateway_id: String,
        transit_gateway_arn: String,
        state: String,
        owner_id: String,
        options: GatewayOptions,
        #[serde(default)] tag_set: List<Tag>,
    }
    GatewayOptions {
        default_route_table_association: String,
        default_route_table_propagation: String,
        association_default_route_table_id: Option<String>,
        propagation_default_route_table_id: Option<String>,
    }
    Vpc = "DescribeVpcs" { vpc_id: String, cidr_block: Cidr }
    Subnet = "DescribeSubnets" { subnet_id: String, availability_zone: String, #[serde(default)] ipv6_native: bool }
    RouteTable = "DescribeRouteTables" {
        route_table_id: String,
        #[serde(default)] route_set: List<Route>,
        #[serde(default)] association_set: List<TableAssociation>,
    }
    TableAssociation { gateway_id: Option<String> }
    Route {
        origin: Option<String>,
        destination_prefix_list_id: Option<String>,
        destination_cidr_block: Option<String>,
        destination_ipv6_cidr_block: Option<String>,
        transit_gateway_id: Option<String>,
    }
    SecurityGroup = "DescribeSecurityGroups" { group_id: String, group_name: String }
    Rule = "DescribeSecurityGroupRules" {
        security_group_rule_id: String,
        is_egress: bool,
        ip_protocol: String,
        from_port: Option<i32>,
        to_port: Option<i32>,
        cidr_ipv4: Option<String>,
        cidr_ipv6: Option<String>,
        description: Option<String>,
    }
    VpcAttachment = "DescribeTransitGatewayVpcAttachments" {
        transit_gateway_attachment_id: String,
        transit_gateway_id: String,
        vpc_id: String,
        vpc_owner_id: String,
        state: String,
        #[serde(default)] subnet_ids: List<String>,
        #[serde(default)] tag_set: List<Tag>,
    }
    Peering = "DescribeTransitGatewayPeeringAttachments" {
        transit_gateway_attachment_id: String,
        state: String,
        requester_tgw_info: PeeringEnd,
        accepter_tgw_info: PeeringEnd,
    }
    // The far end of a peering with Cloud WAN is no gateway.
    PeeringEnd { #[serde(default)] transit_gateway_id: String, owner_id: String, region: Region }
    AnyAttachment = "DescribeTransitGatewayAttachments" { transit_gateway_attachment_id: String, state: String, association: Option<TableUse> }
    TableUse = "GetTransitGatewayAttachmentPropagations" { transit_gateway_route_table_id: Option<String> }
    GatewayRoute = "SearchTransitGatewayRoutes" { r#type: String, state: String }
}

impl List<Tag> {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.item.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str())
    }
}

impl RouteTable {
    /// Whether it routes what comes in through an internet or a VPN gateway. Such a table cannot
    /// have a transit gateway as a target.
    pub(super) fn is_edge(&self) -> bool {
        self.association_set
            .item
            .iter()
            .any(|it| it.gateway_id.as_ref().is_some_and(|id| !id.is_empty()))
    }
}

impl Route {
    pub(super) fn destination(&self) -> Option<Cidr> {
        let blocks = [&self.destination_cidr_block, &self.destination_ipv6_cidr_block];
        blocks.into_iter().flatten().find_map(|it| it.parse().ok())
    }

    /// A static route may stand beside it, and wins.
    pub(super) fn is_propagated(&self) -> bool {
        self.origin.as_deref() == Some("EnableVgwRoutePropagation")
    }
}

impl Rule {
    pub(super) fn source(&self) -> Option<Cidr> {
        [&self.cidr_ipv4, &self.cidr_ipv6].into_iter().flatten().find_map(|it| it.parse().ok())
    }
}

impl VpcAttachment {
    /// EC2 goes on listing attachments for a while after they have ended.
    pub(super) fn is_alive(&self) -> bool {
        !["deleted", "deleting", "failed", "failing", "rejected", "rejecting"]
            .contains(&self.state.as_str())
    }

    pub(super) fn tagged_owner(&self) -> Option<ResourceKey> {
        self.tag_set.get(OWNER_TAG)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_list_is_empty_and_a_missing_one_is_an_error() {
        let read = |xml| {
            quick_xml::de::from_str::<Page<Subnet>>(xml)
                .map(|page| (page.vpc_set.item.len(), page.next_token))
        };
        let item = "<item><subnetId>s</subnetId><availabilityZone>a</availabilityZone></item>";
        let paged = format!("<R><subnetSet>{item}{item}</subnetSet><nextToken>t</nextToken></R>");
        assert_eq!(read(&paged).unwrap(), (2, Some("t".to_owned())));
        assert_eq!(read("<R><subnetSet/></R>").unwrap(), (0, None));
        assert!(read("<html>a proxy's page</html>").is_err());
    }
}
