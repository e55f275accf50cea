//! One VPC's attachments to transit gateways, and all that goes with them.

use std::collections::BTreeSet;

use tfleet_schemas::{
    Account, AccountId, Address, Attachment, AttachmentSpec, Cidr, Gateway, GatewaySelector,
    Network, PrivateZones, Region, VpcSelector,
};

use crate::configuration::Section;
use crate::expression::Expression;
use crate::local_name::LocalName;
use crate::{Identity, Object, Target, TgwPart};

/// Its value is the key of the resource that made an attachment or a share.
pub const OWNER_TAG: &str = "tfleet:resource";

/// An attachment's options that no field sets. An adopted one keeps them.
const OPTIONS: [&str; 3] =
    ["appliance_mode_support", "dns_support", "security_group_referencing_support"];

type Arguments = Vec<(&'static str, Expression)>;

struct Builder<'a, 'b> {
    spec: &'a AttachmentSpec,
    name: &'a str,
    account: &'a Account,
    network: &'a Network,
    out: &'a mut Section<'b>,
}

/// Whose account an object is in.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Gateway,
    Vpc,
}

pub(crate) fn attachment(
    resource: &Attachment,
    account: &Account,
    network: &Network,
    out: &mut Section,
) {
    out.adopt = resource.spec.adopt;
    let mut builder =
        Builder { spec: &resource.spec, name: resource.name.as_str(), account, network, out };
    let mut attachments = Vec::new();
    let mut in_use = Vec::new();
    for gateway in &network.gateways {
        let (attachment, ready) = builder.attach(gateway);
        builder.tables(gateway, &attachment, &ready);
        attachments.push((gateway.id.clone(), Expression::Attribute(attachment, "id")));
        in_use.push((gateway, ready));
    }
    if let Some((gateway, ready)) = in_use.first() {
        builder.routes(gateway, ready);
    }
    builder.rules();
    builder.zones();
    out.output("vpc_id", Expression::text(&network.vpc));
    out.output("attachments", Expression::Map(attachments.into_iter().collect()));
}

impl Builder<'_, '_> {
    /// Gives the attachment, and the object after which it can carry traffic.
    fn attach(&mut self, gateway: &Gateway) -> (Address, Address) {
        let Network { vpc, subnets, .. } = self.network;
        let name = LocalName::of(&gateway.id).join("TO", vpc);
        let attachment = name.address("aws_ec2_transit_gateway_vpc_attachment");
        // Only the gateway's owner can see or set these.
        let defaults = vec![
            (
                "transit_gateway_default_route_table_association",
                Expression::Bool(gateway.default_association && self.spec.association.is_none()),
            ),
            (
                "transit_gateway_default_route_table_propagation",
                Expression::Bool(gateway.default_propagation && self.spec.propagations.is_none()),
            ),
        ];
        // The provider reads these back as whether the attachment is in the default table now.
        let named = [&gateway.named_association, &gateway.named_propagation];
        let ignored = defaults.iter().zip(named).filter(|(_, table)| table.is_some());
        let ignored = Vec::from_iter(ignored.map(|((flag, _), _)| *flag));
        let ipv6 = if self.spec.routes.iter().any(Cidr::is_ipv6) { "enable" } else { "disable" };
        let mut arguments = vec![
            ("transit_gateway_id", Expression::text(&gateway.id)),
            ("vpc_id", Expression::text(vpc)),
            ("subnet_ids", Expression::texts(subnets)),
            ("ipv6_support", Expression::text(ipv6)),
            self.tags(),
        ];
        let needs_share = self.spans_accounts() && !gateway.is_shared;
        let shared = if needs_share { self.share(gateway) } else { Vec::new() };
        arguments.extend(defaults.clone().into_iter().filter(|_| !self.spans_accounts()));
        let other_tags = self.other_tags();
        let mut options = if self.spans_accounts() { Vec::new() } else { ignored.clone() };
        if other_tags.is_some() {
            options
                .extend(OPTIONS.into_iter().chain((ipv6 == "disable").then_some("ipv6_support")));
        }
        let link = TgwPart::Attachment { gateway: gateway.id.clone() };
        let object = self.add(Side::Vpc, attachment.clone(), link, arguments).after(shared);
        leave_alone(object, &options, other_tags.as_ref());
        if !self.spans_accounts() {
            return (attachment.clone(), attachment);
        }

        let acceptance = name.address("aws_ec2_transit_gateway_vpc_attachment_accepter");
        let arguments = [defaults, vec![attachment_id(&attachment), self.tags()]].concat();
        let link = TgwPart::Acceptance { gateway: gateway.id.clone() };
        let object =
            self.add(Side::Gateway, acceptance.clone(), link, arguments).part_of(&attachment);
        leave_alone(object, &ignored, other_tags.as_ref());
        // What a gateway does to a new attachment by itself is as much ours as the attachment.
        object.adopt = true;
        (attachment, acceptance)
    }

    /// Gives the objects that let the VPC's account see the gateway. Whether that account is outside
    /// the organization shows only by trying, so the worker makes them, and accepts any invitation.
    fn share(&mut self, gateway: &Gateway) -> Vec<Address> {
        let Network { region, vpc_account, .. } = self.network;
        let (local_name, name) = (LocalName::of(self.name), format!("tfleet-{}", self.name));
        let share = local_name.address("aws_ram_resource_share");
        let arguments = vec![
            ("name", Expression::text(&name)),
            ("allow_external_principals", Expression::Bool(false)),
            self.tags(),
        ];
        self.add(Side::Gateway, share.clone(), TgwPart::Share { name }, arguments)
            .ignoring(&["allow_external_principals"])
            .adopt = false;

        let arn = format!(
            "arn:{}:ec2:{region}:{}:transit-gateway/{}",
            region.partition(),
            self.account.id,
            gateway.id
        );
        let members = [
            (
                local_name
                    .join("WITH", vpc_account.as_str())
                    .address("aws_ram_principal_association"),
                "principal",
                vpc_account.to_string(),
            ),
            (
                LocalName::of(&gateway.id).address("aws_ram_resource_association"),
                "resource_arn",
                arn,
            ),
        ];
        let add = |(address, argument, entity): (Address, _, String)| {
            let arguments = vec![
                (argument, Expression::text(&entity)),
                ("resource_share_arn", Expression::Attribute(share.clone(), "arn")),
            ];
            self.add(Side::Gateway, address.clone(), TgwPart::Shared { entity }, arguments)
                .part_of(&share)
                .adopt = true;
            address
        };
        members.map(add).into()
    }

    fn tables(&mut self, gateway: &Gateway, attachment: &Address, ready: &Address) {
        let spec = self.spec;
        // To delete the object for a default table would take the attachment out of that table.
        let association = spec.association.as_ref().map(ToString::to_string);
        let association = association.or(gateway.named_association.clone());
        let propagations = match &spec.propagations {
            Some(tables) => tables.iter().map(ToString::to_string).collect(),
            None => Vec::from_iter(gateway.named_propagation.clone()),
        };
        let associations = association.iter().map(|table| {
            let link =
                TgwPart::Association { gateway: gateway.id.clone(), table: table.to_string() };
            (
                table,
                "association",
                link,
                Some(("replace_existing_association", Expression::Bool(true))),
            )
        });
        let propagations = propagations.iter().map(|table| {
            (table, "propagation", TgwPart::Propagation { table: table.to_string() }, None)
        });
        for (table, noun, link, extra) in associations.chain(propagations) {
            let name = LocalName::of(table.as_str()).join("HAS", &self.network.vpc);
            let mut arguments = vec![
                attachment_id(attachment),
                ("transit_gateway_route_table_id", Expression::text(table)),
            ];
            // That argument counts only when the object is made.
            let ignored = Vec::from_iter(extra.iter().map(|(name, _)| *name));
            arguments.extend(extra);
            let address = name.address(&format!("aws_ec2_transit_gateway_route_table_{noun}"));
            let object = self.add(Side::Gateway, address, link, arguments);
            leave_alone(object, &ignored, None);
            object.part_of(attachment).after([ready.clone()]).adopt = true;
        }
    }

    fn routes(&mut self, gateway: &Gateway, ready: &Address) {
        let (spec, network) = (self.spec, self.network);
        for (table, to) in network
            .route_tables
            .iter()
            .flat_map(|table| spec.routes.iter().map(move |to| (table, to)))
        {
            let destination =
                if to.is_ipv6() { "destination_ipv6_cidr_block" } else { "destination_cidr_block" };
            let arguments = vec![
                ("route_table_id", Expression::text(table)),
                (destination, Expression::text(to)),
                ("transit_gateway_id", Expression::text(&gateway.id)),
            ];
            let address = LocalName::of(table).join("TO", to.as_str()).address("aws_route");
            self.add(
                Side::Vpc,
                address,
                TgwPart::Route { table: table.clone(), to: to.clone() },
                arguments,
            )
            .after([ready.clone()]);
        }
        for peer in &network.peers {
            let arguments = vec![
                ("transit_gateway_route_table_id", Expression::text(&peer.table)),
                ("destination_cidr_block", Expression::text(&network.cidr)),
                ("transit_gateway_attachment_id", Expression::text(&peer.attachment)),
            ];
            let address = LocalName::of(&peer.table)
                .join("TO", network.cidr.as_str())
                .address("aws_ec2_transit_gateway_route");
            let link = TgwPart::PeerRoute { table: peer.table.clone(), to: network.cidr.clone() };
            // It may lead to another attachment.
            self.add_in(&peer.region, Side::Gateway, address, link, arguments)
                .after([ready.clone()])
                .adopt = false;
        }
    }

    fn rules(&mut self) {
        let (spec, network) = (self.spec, self.network);
        for (group, region) in &network.default_groups {
            self.rule(region, group, &network.cidr, None);
        }
        for rule in &spec.ingress {
            let sources = if rule.from.is_empty() { &spec.routes } else { &rule.from };
            for (group, from) in
                network.named_groups.get(&rule.group).into_iter().cycle().zip(sources)
            {
                self.rule(&network.region, group, from, Some((rule.protocol, rule.port)));
            }
        }
    }

    fn rule(
        &mut self,
        region: &Region,
        group: &str,
        from: &Cidr,
        port: Option<(&'static str, u16)>,
    ) {
        let mut name = LocalName::of(group).join("FROM", from.as_str());
        let mut arguments = vec![
            ("security_group_id", Expression::text(group)),
            (if from.is_ipv6() { "cidr_ipv6" } else { "cidr_ipv4" }, Expression::text(from)),
            ("ip_protocol", Expression::text(port.map_or("-1", |(protocol, _)| protocol))),
            ("description", Expression::text(&self.out.owner)),
        ];
        if let Some((protocol, port)) = port {
            name = name.join("ON", &format!("{protocol}{port}"));
            arguments
                .extend(["from_port", "to_port"].map(|end| (end, Expression::Number(port.into()))));
        }
        let side = if port.is_some() { Side::Vpc } else { Side::Gateway };
        let link = TgwPart::Rule { group: group.to_owned(), from: from.clone(), port };
        let address = name.address("aws_vpc_security_group_ingress_rule");
        let ignored: &[_] =
            if self.network.other_tags.is_some() { &["description", "tags"] } else { &[] };
        leave_alone(self.add_in(region, side, address, link, arguments), ignored, None);
    }

    fn zones(&mut self) {
        let Network { region, vpc, zones, .. } = self.network;
        for zone in zones {
            let name = LocalName::of(zone).join("IN", vpc);
            let arguments = vec![
                ("zone_id", Expression::text(zone)),
                ("vpc_id", Expression::text(vpc)),
                ("vpc_region", Expression::text(region)),
            ];
            let authorization = self
                .spans_accounts()
                .then(|| name.address("aws_route53_vpc_association_authorization"));
            if let Some(address) = &authorization {
                let identity = Identity::Network(
                    region.clone(),
                    TgwPart::ZoneAuthorization { zone: zone.clone() },
                );
                self.out.object(address.clone(), identity, arguments.clone());
            }
            let identity =
                Identity::Network(region.clone(), TgwPart::ZoneAssociation { zone: zone.clone() });
            let arguments = arguments.into_iter().chain(self.provider(Side::Vpc));
            self.out
                .object(name.address("aws_route53_zone_association"), identity, arguments)
                .after(authorization);
        }
    }

    fn add(
        &mut self,
        side: Side,
        address: Address,
        link: TgwPart,
        arguments: Arguments,
    ) -> &mut Object {
        self.add_in(&self.network.region, side, address, link, arguments)
    }

    fn add_in(
        &mut self,
        region: &Region,
        side: Side,
        address: Address,
        link: TgwPart,
        mut arguments: Arguments,
    ) -> &mut Object {
        arguments
            .extend([("region", Expression::text(region))].into_iter().chain(self.provider(side)));
        self.out.object(address, Identity::Network(region.clone(), link), arguments)
    }

    fn provider(&self, side: Side) -> Option<(&'static str, Expression)> {
        let alias = Target::provider_alias(&self.network.vpc_account);
        (side == Side::Vpc && self.spans_accounts())
            .then(|| ("provider", Expression::Name(format!("aws.{alias}"))))
    }

    fn spans_accounts(&self) -> bool {
        self.network.vpc_account != self.account.id
    }

    /// For an adopted attachment, the keys of the tags that stay as they are, set or not.
    fn other_tags(&self) -> Option<BTreeSet<String>> {
        let implied =
            self.account.default_tags.keys().cloned().chain(["Name", OWNER_TAG].map(Into::into));
        let all = self.network.other_tags.clone()?.into_iter().chain(implied);
        Some(all.filter(|key| !self.spec.tags.contains_key(key)).collect())
    }

    fn tags(&self) -> (&'static str, Expression) {
        let (name, owner) = (
            ("Name".to_owned(), self.name.to_owned()),
            (OWNER_TAG.to_owned(), self.out.owner.to_string()),
        );
        let given =
            self.account.default_tags.iter().chain([(&name.0, &name.1)]).chain(&self.spec.tags);
        ("tags", Expression::tags(given.chain([(&owner.0, &owner.1)])))
    }
}

fn leave_alone(object: &mut Object, arguments: &[&str], tags: Option<&BTreeSet<String>>) {
    if !arguments.is_empty() || tags.is_some() {
        object.ignoring(arguments).ignoring_tags(tags.into_iter().flatten());
    }
}

fn attachment_id(attachment: &Address) -> (&'static str, Expression) {
    ("transit_gateway_attachment_id", Expression::Attribute(attachment.clone(), "id"))
}

/// What to render with no access to AWS: the ids that the resource gives, and `unknown` for the rest.
pub fn stand_in_network(
    resource: &Attachment,
    account: &Account,
    vpc_account: AccountId,
) -> Network {
    fn or_unknown(given: &[impl ToString], prefix: &str) -> Vec<String> {
        match given {
            [] => vec![format!("{prefix}-unknown")],
            _ => given.iter().map(ToString::to_string).collect(),
        }
    }
    let spec = &resource.spec;
    let id = match &spec.transit_gateway {
        GatewaySelector::Id(id) => id.to_string(),
        GatewaySelector::Tags(_) => "tgw-unknown".to_owned(),
    };
    let (vpc, cidr) = match &spec.vpc.selector {
        VpcSelector::Id(id) => (id.to_string(), "0.0.0.0/32".parse().expect("it is a CIDR block")),
        VpcSelector::Cidr(cidr) => ("vpc-unknown".to_owned(), cidr.clone()),
    };
    Network {
        region: spec.region.clone().unwrap_or_else(|| account.region.clone()),
        vpc_account,
        vpc,
        cidr,
        subnets: or_unknown(&spec.subnets, "subnet"),
        gateways: vec![Gateway {
            id,
            default_association: true,
            default_propagation: true,
            ..Gateway::default()
        }],
        route_tables: or_unknown(&spec.route_tables, "rtb"),
        peers: Vec::new(),
        other_tags: spec.adopt.then(BTreeSet::new),
        default_groups: Default::default(),
        named_groups: spec
            .ingress
            .iter()
            .map(|rule| (rule.group.clone(), "sg-unknown".to_owned()))
            .collect(),
        zones: match &spec.private_zones {
            Some(PrivateZones::Listed(zones)) => zones.iter().map(ToString::to_string).collect(),
            _ => Vec::new(),
        },
    }
}
