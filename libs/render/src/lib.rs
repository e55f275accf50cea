//! Turns the desired state of one stack into terraform JSON.
//!
//! Rendering is pure and cannot fail: resources were checked when they were parsed, and whatever
//! had to be looked up comes in as [`Lookups`]. Each family of kinds has a module that yields
//! [`Object`]s, and a [`Configuration`] writes them out.

mod cluster;
mod configuration;
mod entity;
mod expression;
mod iam;
mod local_name;
mod module;
mod object;
mod record_set;
mod route53;
mod tgw;

use std::collections::BTreeMap;

use tfleet_schemas::{Account, AccountId, AccountName, Desired, Lookups, Moment, Resource};

pub use crate::cluster::render_cluster;
pub use crate::configuration::{Configuration, PROVIDER_SOURCE, PROVIDER_VERSION};
pub use crate::entity::{Entity, EntityKind, object_with_arn, policy_address};
pub use crate::iam::policy_key;
pub use crate::local_name::{record_address, record_name_and_type};
pub use crate::module::{describe_module, render_import, render_moves};
pub use crate::object::{Identity, Object, TgwPart};
pub use crate::record_set::{AliasTarget, DeclaredSet, GeoLocation, RecordSet, RecordValue};
pub use crate::tgw::{OWNER_TAG, stand_in_network};

/// Where a stack is applied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub account: Account,
    /// Other accounts in which the stack has, or is to have, objects. Each gets a provider of its
    /// own, whose AWS profile is the account's name.
    pub spokes: BTreeMap<AccountId, AccountName>,
    /// How often the provider repeats an AWS call that was throttled or lost.
    pub max_retries: u32,
}

impl Target {
    /// Terraform records it in the state, so it is a stored format.
    pub fn provider_alias(spoke: &AccountId) -> String {
        format!("account_{spoke}")
    }
}

/// Renders a stack's desired state, without what has expired by `now`.
pub fn render_at(
    now: Moment,
    target: &Target,
    lookups: &Lookups,
    desired: &Desired,
) -> Configuration {
    let resources = desired.values().filter_map(|entry| entry.resource.as_ref()?.at(now));
    render(target, lookups, &Vec::from_iter(resources))
}

/// Renders the resources of one stack, as [`Resource::placements`] cut them down for it.
pub fn render(target: &Target, lookups: &Lookups, resources: &[Resource]) -> Configuration {
    let iam = iam::Stack::new(&target.account, &lookups.iam, resources);
    let dns = route53::Stack::new(&target.account, lookups, resources);
    let mut configuration = Configuration::new(target.clone());
    for resource in resources {
        let out = &mut configuration.section(resource.id().key());
        match resource {
            Resource::Route53Zone(zone) => dns.iter().for_each(|dns| dns.zone(zone, out)),
            Resource::Route53Record(owned) => dns.iter().for_each(|dns| dns.owned(owned, out)),
            Resource::IamGroup(group) => iam.group(group, out),
            Resource::IamUser(user) => iam.user(user, out),
            Resource::IamRole(role) => iam.role(role, out),
            Resource::IamPolicy(policy) => iam.policy(policy, out),
            // Terraform cannot touch a key that it did not make, so the worker retires it.
            Resource::IamRetiredKey(_) => {}
            // The first two are configurations of their own, and a run fills a template in first.
            Resource::Module(_) | Resource::Cluster(_) | Resource::Template(_) => {}
            Resource::TgwAttachment(attachment) => {
                lookups
                    .network
                    .iter()
                    .for_each(|it| tgw::attachment(attachment, &target.account, it, out));
            }
        }
    }
    configuration
}
