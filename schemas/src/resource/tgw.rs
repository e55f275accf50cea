//! The `tgw_attachment` kind.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::header::{Header, MAX_REVISION, selectable};
use super::reader::{Fields, Node, read_set};
use super::{is_default, tags};
use crate::{
    AccountName, Cidr, Controls, GatewayId, GatewayTableId, Label, Region, RouteTableId, SubnetId,
    VpcId, ZoneId,
};

/// No AWS quota for these lists can be raised beyond this.
const MAX_ITEMS: usize = 1000;

/// Connects one VPC to transit gateways of `account`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct Attachment {
    pub name: Label,
    /// The account that owns the gateways.
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    pub spec: AttachmentSpec,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AttachmentSpec {
    /// Adopt the attachment, and what goes with it, if it already exists in AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// The account's region if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: Option<Region>,
    pub transit_gateway: GatewaySelector,
    pub vpc: Vpc,
    /// One in each availability zone if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subnets: Vec<SubnetId>,
    /// The destinations that the VPC routes through the gateway.
    #[serde(default, skip_serializing_if = "is_default")]
    pub routes: Vec<Cidr>,
    /// The VPC route tables that get `routes`. All of the VPC's tables if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub route_tables: Vec<RouteTableId>,
    /// The gateway route table that the attachment is associated with. The gateway's default if
    /// absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub association: Option<GatewayTableId>,
    /// The gateway route tables that the attachment propagates to. The gateway's default if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagations: Option<Vec<GatewayTableId>>,
    /// Add return routes to the VPC on peered gateways in other regions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub peer_routes: bool,
    /// Allow traffic from the VPC in the default security groups of the account's other attached
    /// VPCs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub open_default_groups: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ingress: Vec<Ingress>,
    /// The account's private hosted zones that the VPC can resolve.
    #[serde(default, skip_serializing_if = "is_default")]
    pub private_zones: Option<PrivateZones>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GatewaySelector {
    Id(GatewayId),
    /// Every gateway that has all of these tags.
    Tags(BTreeMap<String, String>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Vpc {
    /// The VPC's account. The gateways' account if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: Option<AccountName>,
    #[serde(flatten)]
    pub selector: VpcSelector,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VpcSelector {
    Id(VpcId),
    /// The VPC's primary CIDR block.
    Cidr(Cidr),
}

/// A rule for one of the VPC's own security groups.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Ingress {
    /// The security group's name or id.
    pub group: String,
    pub port: u16,
    /// `tcp`, the default, or `udp`.
    #[schemars(default)]
    pub protocol: &'static str,
    /// The attachment's `routes` if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Vec<Cidr>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PrivateZones {
    All,
    #[serde(untagged)]
    Listed(Vec<ZoneId>),
}

impl Attachment {
    pub fn vpc_account(&self) -> &AccountName {
        self.spec.vpc.account.as_ref().unwrap_or(&self.account)
    }

    pub(super) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| name.parse());
        let node = fields.required("spec")?;
        let mut spec = AttachmentSpec::read(&node)?;
        let account = header.account?;
        spec.vpc.account.take_if(|own| *own == account);

        let accounts = [Some(&account), spec.vpc.account.as_ref()].into_iter().flatten();
        let regions =
            accounts.filter_map(|name| Some(&node.configured(name)?.region)).chain(&spec.region);
        let partitions: Vec<_> = regions.map(Region::partition).collect();
        if let Some([one, other]) = partitions.windows(2).find(|pair| pair[0] != pair[1]) {
            node.report(format!("an attachment cannot span the partitions {one} and {other}"));
        }
        Some(Self {
            name: name?,
            account,
            revision: header.revision,
            controls: header.controls,
            spec,
        })
    }
}

impl AttachmentSpec {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&[
            "adopt",
            "region",
            "transit_gateway",
            "vpc",
            "subnets",
            "routes",
            "route_tables",
            "association",
            "propagations",
            "peer_routes",
            "open_default_groups",
            "ingress",
            "private_zones",
            "tags",
        ])?;
        let transit_gateway =
            fields.required("transit_gateway").and_then(|node| GatewaySelector::read(&node));
        let vpc = fields.required("vpc").and_then(|node| Vpc::read(&node));
        let routes = fields.set("routes", "routes", MAX_ITEMS);
        let ingress = read_set(
            &fields.list("ingress", "rules", MAX_ITEMS),
            |rule| Ingress::read(rule, &routes),
            |rule| format!("{} port {} of {}", rule.protocol, rule.port, rule.group),
        );
        if let Some(GatewaySelector::Tags(_)) = transit_gateway {
            for table in
                ["association", "propagations"].iter().filter_map(|key| fields.optional(key))
            {
                table.report(
                    "a route table belongs to one gateway: give transit_gateway.id instead of tags",
                );
            }
        }
        let private_zones =
            fields.optional("private_zones").and_then(|zones| match zones.value().is_array() {
                true => Some(PrivateZones::Listed(fields.set("private_zones", "zones", MAX_ITEMS))),
                false => zones.word("choice of zones", &["all"]).map(|_| PrivateZones::All),
            });
        Some(Self {
            adopt: fields.flag("adopt"),
            region: fields.parse("region"),
            subnets: fields.set("subnets", "subnets", MAX_ITEMS),
            route_tables: fields.set("route_tables", "route tables", MAX_ITEMS),
            association: fields.parse("association"),
            propagations: fields
                .optional("propagations")
                .map(|_| fields.set("propagations", "route tables", MAX_ITEMS)),
            peer_routes: fields.flag("peer_routes"),
            open_default_groups: fields.flag("open_default_groups"),
            tags: fields.optional("tags").and_then(|node| tags::read(&node)).unwrap_or_default(),
            transit_gateway: transit_gateway?,
            vpc: vpc?,
            routes,
            ingress,
            private_zones,
        })
    }
}

impl GatewaySelector {
    fn read(node: &Node) -> Option<Self> {
        match node.fields(&["id", "tags"])?.one_of(&["id", "tags"])? {
            ("id", id) => id.parse().map(Self::Id),
            // These tags are only compared, never written, so `aws:` keys are allowed.
            (_, tags) => {
                let tags = tags.entries()?.into_iter();
                tags.map(|(key, value)| Some((key.to_owned(), value.text()?)))
                    .collect::<Option<_>>()
                    .map(Self::Tags)
            }
        }
    }
}

impl Vpc {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["account", "id", "cidr"])?;
        let account = fields.optional("account").and_then(|account| account.account());
        let selector = match fields.one_of(&["id", "cidr"])? {
            ("id", id) => VpcSelector::Id(id.parse()?),
            (_, cidr) => VpcSelector::Cidr(cidr.parse()?),
        };
        Some(Self { account, selector })
    }
}

impl Ingress {
    fn read(node: &Node, routes: &[Cidr]) -> Option<Self> {
        let fields = node.fields(&["group", "port", "protocol", "from"])?;
        let group = fields.required("group").and_then(|group| group.text());
        let port = fields.required("port").and_then(|port| port.integer_as(u16::MAX.into()));
        let protocol =
            fields.optional("protocol").and_then(|word| word.word("protocol", &["tcp", "udp"]));
        let from = fields.set("from", "CIDR blocks", MAX_ITEMS);
        if from.is_empty() && routes.is_empty() {
            node.report("the rule has no source: set its `from`, or the attachment's `routes`");
        }
        Some(Self { group: group?, port: port?, protocol: protocol.unwrap_or("tcp"), from })
    }
}
