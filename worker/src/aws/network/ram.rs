//! Resource shares, and their invitations.

use serde_json::{Value, json};
use tfleet_render::OWNER_TAG;
use tfleet_schemas::{Reason, Region};

use super::ec2::{Ec2, Gateway};
use crate::Failure;
use crate::aws::signed::Request;
use crate::aws::{Access, Found, Sides};

impl Sides<'_> {
    /// Accepts the share's invitation if one is waiting, and gives those of `gateways` that the
    /// VPC's account still cannot see.
    pub(crate) async fn welcome<'a>(
        self,
        region: &Region,
        share: &str,
        gateways: &[&'a str],
    ) -> Result<Vec<&'a str>, Failure> {
        let of_share = json!({"resourceShareArns": [share]});
        for invitation in self
            .guest
            .ram_list(region, "GetResourceShareInvitations", "resourceShareInvitations", of_share)
            .await?
        {
            if invitation["status"] == "PENDING" && invitation["resourceShareArn"] == share {
                let accept =
                    json!({"resourceShareInvitationArn": invitation["resourceShareInvitationArn"]});
                self.guest.ram(region, "AcceptResourceShareInvitation", &accept).await?;
                tracing::info!(share, "invitation accepted");
            }
        }
        let visible = Ec2(self.guest, region).list::<Gateway>(&[]).await?;
        Ok(gateways
            .iter()
            .copied()
            .filter(|id| visible.iter().all(|it| it.transit_gateway_id != *id))
            .collect())
    }
}

impl Access {
    pub(super) async fn find_share(
        &self,
        region: &Region,
        name: &str,
    ) -> Result<Option<Found>, Failure> {
        let shares = self
            .ram_list(
                region,
                "GetResourceShares",
                "resourceShares",
                json!({"resourceOwner": "SELF", "name": name}),
            )
            .await?;
        let found = shares.iter().find(|share| {
            share["name"] == name && (share["status"] == "ACTIVE" || share["status"] == "PENDING")
        });
        Ok(found.and_then(|share| {
            let tag =
                share["tags"].as_array().into_iter().flatten().find(|tag| tag["key"] == OWNER_TAG);
            let holder = tag.and_then(|tag| tag["value"].as_str()?.parse().ok());
            Some(Found { id: share["resourceShareArn"].as_str()?.to_owned(), holder })
        }))
    }

    pub(super) async fn is_shared(
        &self,
        region: &Region,
        share: &str,
        entity: &str,
    ) -> Result<bool, Failure> {
        let kind = if entity.starts_with("arn:") { "RESOURCE" } else { "PRINCIPAL" };
        let of_share = json!({"associationType": kind, "resourceShareArns": [share]});
        let members = self
            .ram_list(region, "GetResourceShareAssociations", "resourceShareAssociations", of_share)
            .await?;
        Ok(members.iter().any(|it| {
            it["associatedEntity"] == entity
                && (it["status"] == "ASSOCIATED" || it["status"] == "ASSOCIATING")
        }))
    }

    async fn ram_list(
        &self,
        region: &Region,
        action: &str,
        list: &str,
        mut parameters: Value,
    ) -> Result<Vec<Value>, Failure> {
        let mut items = Vec::new();
        loop {
            let mut page = self.ram(region, action, &parameters).await?;
            items.append(page[list].as_array_mut().unwrap_or(&mut Vec::new()));
            match page["nextToken"].take() {
                Value::Null => return Ok(items),
                token => parameters["nextToken"] = token,
            }
        }
    }

    async fn ram(
        &self,
        region: &Region,
        action: &str,
        parameters: &Value,
    ) -> Result<Value, Failure> {
        let (path, body) = (format!("/{}", action.to_lowercase()), parameters.to_string());
        let answer = self
            .post(Request {
                service: "ram",
                region,
                action,
                path,
                content_type: "application/json",
                body,
            })
            .await?;
        let unreadable = || {
            Failure::transient(
                Reason::AwsUnavailable,
                format!("the answer to {action} cannot be read"),
            )
        };
        serde_json::from_str(&answer).ok().filter(Value::is_object).ok_or_else(unreadable)
    }
}
