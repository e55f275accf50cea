//! The attachments of an account's gateways as resources that adopt them, for `tfleet export --tgw`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tfleet_schemas::{AccountName, Accounts, Cidr, Kind, Label};

use super::accounts::AccountPair;
use super::adopted::attaching;
use super::ec2::{AnyAttachment, Ec2, Gateway, RouteTable, TableUse, VpcAttachment};
use crate::aws::{AccountClient, Aws};
use crate::error::Failure;
use crate::families::exported::{Export, Exported, Managed};
use crate::settings::Settings;

impl Aws {
    /// Of the gateways that each of the `chosen` accounts owns in its own region.
    pub async fn export_attachments(
        &self,
        accounts: &Accounts,
        chosen: &[&AccountName],
        managed: &Managed,
        settings: &Settings,
    ) -> Result<Export, Failure> {
        let client = |(name, account)| (name, AccountClient::new(self, account, settings, None));
        let clients = BTreeMap::from_iter(accounts.iter().map(client));
        let mut export = Export::default();
        for (name, hub) in clients.iter().filter(|(name, _)| chosen.contains(name)) {
            let ec2 = Ec2(hub, &hub.account.region);
            let own = Vec::from_iter(
                managed.0.iter().filter(|(it, _)| it.account == **name).map(|(_, it)| it),
            );
            let keys = own
                .iter()
                .flat_map(|it| it.resources.keys())
                .filter(|it| it.kind() == Kind::TgwAttachment);
            let mut taken = keys.map(|it| it.name().to_owned()).collect();
            let mut gateways = ec2.list::<Gateway>(&[]).await?;
            gateways.retain(|it| it.owner_id == hub.account.id.as_str());
            for gateway in &gateways {
                let only = [("transit-gateway-id", gateway.transit_gateway_id.as_str())];
                let (all, attached) = (
                    ec2.list::<AnyAttachment>(&only).await?,
                    ec2.list::<VpcAttachment>(&only).await?,
                );
                for any in all.into_iter().filter(|it| !it.state.starts_with("delet")) {
                    let id = &any.transit_gateway_attachment_id;
                    let attachment =
                        attached.iter().find(|it| it.transit_gateway_attachment_id == *id);
                    let spoke = attachment.and_then(|it| {
                        clients
                            .iter()
                            .find(|(_, client)| client.account.id.as_str() == it.vpc_owner_id)
                    });
                    let exported = match (attachment, spoke) {
                        (None, _) => Err("it is not a VPC's".to_owned()),
                        (Some(it), _)
                            if let Some(owner) = own.iter().find_map(|own| {
                                attaching(own, &it.vpc_id, &gateway.transit_gateway_id)
                            }) =>
                        {
                            Err(format!("it is {owner}'s already"))
                        }
                        (Some(it), None) => {
                            Err(format!("its VPC's account {} is not configured", it.vpc_owner_id))
                        }
                        (Some(attachment), Some((spoke_name, spoke))) => {
                            let pair = AccountPair { hub, spoke, vpc: &attachment.vpc_id };
                            let table =
                                any.association.and_then(|it| it.transit_gateway_route_table_id);
                            pair.export(gateway, attachment, table).await?.map(|mut it| {
                                it.document["name"] = unique_name(attachment, &mut taken).into();
                                it.document["account"] = json!(name);
                                it.document["spec"]["vpc"]["account"] = json!(spoke_name);
                                it
                            })
                        }
                    };
                    match exported {
                        Ok(it) => export.resources.push(it),
                        Err(why) => {
                            export.left_out.push(format!("the attachment {id} in {name}: {why}"))
                        }
                    }
                }
            }
        }
        Ok(export)
    }
}

/// Its `Name` tag if that will do, or else its id.
fn unique_name(attachment: &VpcAttachment, taken: &mut BTreeSet<String>) -> String {
    let name = attachment.tag_set.get("Name").filter(|it| it.parse::<Label>().is_ok());
    let name = name.filter(|it| taken.insert(it.to_ascii_lowercase()));
    name.unwrap_or(&attachment.transit_gateway_attachment_id).to_owned()
}

impl AccountPair<'_> {
    /// The inner error says why no resource would leave the attachment as it is.
    async fn export(
        self,
        gateway: &Gateway,
        attachment: &VpcAttachment,
        association: Option<String>,
    ) -> Result<Result<Exported, String>, Failure> {
        let (region, id) =
            (&self.hub.account.region, attachment.transit_gateway_attachment_id.as_str());
        let spans_accounts = self.hub.account.id != self.spoke.account.id;
        if let Some(owner) = attachment.tagged_owner() {
            return Ok(Err(format!("it is {owner}'s already")));
        } else if attachment.state != "available" {
            return Ok(Err(format!("it is {}", attachment.state)));
        } else if association.is_none()
            && gateway.options.default_route_table_association == "enable"
        {
            return Ok(Err(
                "it is in no route table, and would be put in the default one".to_owned()
            ));
        } else if spans_accounts
            && !self.is_shared_by_others(region, &gateway.transit_gateway_arn).await?
        {
            return Ok(Err("the gateway is no longer shared with its VPC's account".to_owned()));
        }
        let uses = Ec2(self.hub, region)
            .list_of::<TableUse>(Some(("TransitGatewayAttachmentId", id)), &[])
            .await?;
        let tables = Ec2(self.spoke, region).list::<RouteTable>(&[("vpc-id", self.vpc)]).await?;
        let (mut spec, comments) = routes(&tables, &gateway.transit_gateway_id);
        spec["adopt"] = true.into();
        spec["transit_gateway"] = json!({"id": gateway.transit_gateway_id});
        spec["vpc"] = json!({"id": self.vpc});
        spec["subnets"] = json!(attachment.subnet_ids.item);
        spec["association"] = json!(association);
        spec["propagations"] =
            uses.into_iter().filter_map(|it| it.transit_gateway_route_table_id).collect();
        Ok(Ok(Exported { document: json!({"kind": Kind::TgwAttachment, "spec": spec}), comments }))
    }
}

/// A resource gives all of its tables the same routes, so only those that they share are declared.
fn routes(tables: &[RouteTable], gateway: &str) -> (Value, Vec<String>) {
    let (mut by_table, mut comments) = (BTreeMap::<_, BTreeSet<Cidr>>::new(), Vec::new());
    let left_alone = |table: &str, to: &dyn std::fmt::Display| {
        format!("left alone: the route from {table} to {to}")
    };
    for RouteTable { route_table_id: table, route_set, .. } in tables {
        for route in
            route_set.item.iter().filter(|it| it.transit_gateway_id.as_deref() == Some(gateway))
        {
            match route.destination() {
                Some(to) => _ = by_table.entry(table).or_default().insert(to),
                None => comments.extend(
                    route.destination_prefix_list_id.iter().map(|it| left_alone(table, it)),
                ),
            }
        }
    }
    let common = by_table.values().cloned().reduce(|one, other| &one & &other).unwrap_or_default();
    for (table, own) in &by_table {
        comments.extend(own.difference(&common).map(|to| left_alone(table, to)));
    }
    let tables = Vec::from_iter(by_table.keys().filter(|_| !common.is_empty()));
    (json!({"routes": common, "route_tables": tables}), comments)
}
