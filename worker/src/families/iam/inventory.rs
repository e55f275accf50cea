//! All of an account's IAM, from a few paged calls.

use std::collections::BTreeMap;

use aws_sdk_iam::types::EntityType;
use tfleet_render::{Entity, EntityKind};
use tokio::sync::OnceCell;

use super::client::{Iam, found, if_allowed, items};
use super::details::{Details, LivePolicy};
use crate::aws::{AccountClient, failure};
use crate::error::Failure;

/// Up to this many users, groups and roles, it is cheaper to ask about each.
pub(super) const FEW: usize = 5;
const PAGE: i32 = 1000;

#[derive(Debug, Default)]
pub(super) struct Inventory {
    /// By [`Entity::key`].
    pub(super) entities: BTreeMap<String, Details>,
    /// The account's own, by their names in lower case.
    pub(super) policies: BTreeMap<String, LivePolicy>,
}

/// An inventory that a run reads at most once, and only if it needs one.
#[derive(Default)]
pub(super) struct LazyInventory(OnceCell<Option<Inventory>>);

impl LazyInventory {
    /// `None` if it is neither needed nor read already, or if the role may not read it.
    pub(super) async fn get(
        &self,
        account: &AccountClient,
        is_needed: bool,
    ) -> Result<Option<&Inventory>, Failure> {
        if is_needed {
            let read = async { if_allowed(Inventory::read(&Iam::of(account).await?).await) };
            self.0.get_or_try_init(|| read).await?;
        }
        Ok(self.0.get().and_then(Option::as_ref))
    }
}

impl Inventory {
    pub(super) async fn read(iam: &Iam) -> Result<Self, Failure> {
        use EntityType::{Group, LocalManagedPolicy, Role, User};
        let call = iam.0.get_account_authorization_details().max_items(PAGE);
        let call = call.set_filter(Some(vec![User, Group, Role, LocalManagedPolicy]));
        let (mut pages, mut this) = (call.into_paginator().send(), Self::default());
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| failure("list the account's IAM", &error))?;
            let users = page.user_detail_list.into_iter().flatten().map(Details::from);
            let groups = page.group_detail_list.into_iter().flatten().map(Details::from);
            let roles = page.role_detail_list.into_iter().flatten().map(Details::from);
            this.entities.extend(users.chain(groups).chain(roles).map(|it| (it.entity.key(), it)));
            let policies = page.policies.into_iter().flatten().map(LivePolicy::from);
            this.policies.extend(policies.map(|it| (it.name.to_ascii_lowercase(), it)));
        }
        // The pages above lack a role's description and its longest session.
        for Details { entity, role, .. } in
            items!(iam.0.list_roles().max_items(PAGE)).into_iter().map(Details::from)
        {
            this.entities.entry(entity.key()).and_modify(|it| it.role = role);
        }
        this.add_members();
        Ok(this)
    }

    pub(super) fn get(&self, entity: &Entity) -> Option<&Details> {
        self.entities.get(&entity.key())
    }

    fn add_members(&mut self) {
        let memberships = self.entities.values().flat_map(|user| {
            let groups = user.grants.memberships.iter();
            groups.map(|group| (EntityKind::Group.named(group).key(), user.entity.name.clone()))
        });
        for (group, user) in Vec::from_iter(memberships) {
            self.entities.entry(group).and_modify(|it| it.grants.memberships.push(user));
        }
    }
}
