//! An attachment whose gateway is no longer shared with the VPC's account.
//!
//! It goes on carrying traffic, but the provider cannot read it there. So a run shares the gateway
//! again before it plans the rest, and deletes such an attachment from the gateway's side.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::TgwPart;
use tfleet_schemas::{AccountId, Address, Region};

use super::ec2::{Ec2, Gateway};
use super::stages::part;
use crate::error::Failure;
use crate::families::family::StackView;

pub(super) const ATTACHMENT: &str = "aws_ec2_transit_gateway_vpc_attachment";
const ACCEPTANCE: &str = "aws_ec2_transit_gateway_vpc_attachment_accepter";

#[derive(Default)]
pub(super) struct Unshared {
    /// To be planned as if the state lacked them.
    pub(super) removed: BTreeSet<Address>,
    /// To be planned once the gateway is shared again.
    pub(super) later: BTreeSet<Address>,
}

impl Unshared {
    pub(super) async fn find(view: StackView<'_>) -> Result<Self, Failure> {
        let StackView { manifest, state, configuration, .. } = view;
        let (mut this, mut is_needed) = (Self::default(), false);
        if manifest.resources.values().any(|it| it.version.forget) {
            return Ok(this);
        }
        let objects =
            state.addresses().filter(|it| [ATTACHMENT, ACCEPTANCE].contains(&it.resource_type()));
        let by_name = objects.map(|it| (it.local_name(), it)).collect::<BTreeMap<_, _>>();
        for (name, address) in by_name {
            if can_be_read(view, address).await? {
                continue;
            }
            let attachment = Address::new(ATTACHMENT, name);
            if configuration.objects().contains_key(&attachment) {
                is_needed = true;
            } else if address.resource_type() == ACCEPTANCE && state.contains(&attachment) {
                // The deletion of its acceptance deletes it.
                this.removed.insert(attachment);
            }
        }

        let of_share = |it: &&Address| {
            matches!(part(configuration, it), Some(TgwPart::Share { .. } | TgwPart::Shared { .. }))
        };
        let (share, others): (BTreeSet<_>, BTreeSet<_>) =
            manifest.objects.keys().partition(of_share);
        if is_needed && !share.is_empty() {
            // Its invitation may only be waiting, and that is accepted when the account is added.
            let account = share
                .into_iter()
                .filter(|it| it.resource_type() == "aws_ram_principal_association");
            this.removed.extend(account.filter(|it| state.contains(it)).cloned());
            this.later = others.into_iter().cloned().collect();
        }
        Ok(this)
    }
}

async fn can_be_read(
    StackView { cx, state, .. }: StackView<'_>,
    address: &Address,
) -> Result<bool, Failure> {
    let owner =
        state.attribute::<AccountId>(address, "vpc_owner_id").filter(|it| *it != cx.account().id);
    let Some((owner, region)) = owner.zip(state.attribute::<Region>(address, "region")) else {
        return Ok(true);
    };
    let gateway: Option<String> = state.attribute(address, "transit_gateway_id");
    let visible =
        Ec2(cx.aws_of(cx.workspace.name_of(&owner)?)?, &region).list::<Gateway>(&[]).await?;
    Ok(visible.iter().any(|it| Some(&it.transit_gateway_id) == gateway.as_ref()))
}
