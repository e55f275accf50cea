//! Turns the desired state of one stack into terraform JSON.
//!
//! Rendering is pure and cannot fail: resources were checked when they were parsed. Each family of
//! kinds has a module that yields [`Object`]s, and a [`Configuration`] writes them out.

mod configuration;
mod expression;
mod iam;
mod local_name;
mod object;
mod route53;
mod txt;

use tfleet_schemas::{AccountId, Region, Resource};

pub use crate::configuration::{Configuration, PROVIDER_SOURCE, PROVIDER_VERSION};
pub use crate::object::{Identity, Object};

/// Where a stack is applied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub account_id: AccountId,
    pub region: Region,
    /// How often the provider repeats an AWS call that was throttled or lost.
    pub max_retries: u32,
}

/// Renders the resources of one stack, as [`Resource::placements`] cut them down for it.
pub fn render<'a>(
    target: &Target,
    resources: impl IntoIterator<Item = &'a Resource>,
) -> Configuration {
    let resources: Vec<_> = resources.into_iter().collect();
    let iam = iam::Stack::new(&target.region, &resources);
    let mut configuration = Configuration::new(target.clone());
    for resource in resources {
        let mut out = configuration.section(resource.id().key());
        match resource {
            Resource::Route53Zone(zone) => route53::zone(zone, &mut out),
            Resource::IamGroup(group) => iam.group(group, &mut out),
            Resource::IamUser(user) => iam.user(user, &mut out),
        }
    }
    configuration
}
