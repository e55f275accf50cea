//! Finds out which declared objects exist in AWS although the state lacks them.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use tfleet_render::{Configuration, Identity, Object};
use tfleet_schemas::Address;
use tfleet_terraform::State;

use super::{Access, iam, route53};
use crate::Failure;

const CALLS_AT_ONCE: usize = 8;

/// Objects that exist, each with the id that imports it.
pub(crate) type Existing = BTreeMap<Address, String>;

impl Access {
    /// Looks for the objects of `configuration` that the state lacks and that are `wanted`.
    pub(crate) async fn look_up(
        &self,
        configuration: &Configuration,
        state: &State,
        wanted: impl Fn(&Address) -> bool,
    ) -> Result<Existing, Failure> {
        let missing = configuration
            .objects()
            .iter()
            .filter(|(address, _)| !state.contains(address) && wanted(address));
        let (roots, mut parts): (Vec<_>, Vec<_>) =
            missing.partition(|(_, object)| parent(object).is_none());
        if roots.is_empty() && parts.is_empty() {
            return Ok(Existing::new());
        }
        let config = self.sdk_config().await?;
        let clients = (aws_sdk_iam::Client::new(&config), aws_sdk_route53::Client::new(&config));

        // Nothing can belong to a zone, user or group that is absent, which spares most calls.
        let mut existing = find_each(&clients, roots).await?;
        let id_of =
            |address: &Address| state.id_of(address).or(existing.get(address).map(String::as_str));
        parts.retain(|(_, object)| parent(object).and_then(id_of).is_some());

        let (records, grants): (Vec<_>, Vec<_>) = parts
            .into_iter()
            .partition(|(_, object)| matches!(object.identity, Identity::Record { .. }));
        if let Some(zone) = records.first().and_then(|(_, record)| id_of(parent(record)?)) {
            let found = route53::records(&clients.1, zone, &records).await?;
            existing.extend(found);
        }
        existing.extend(find_each(&clients, grants).await?);
        Ok(existing)
    }
}

/// The zone, user or group that an object is part of.
fn parent(object: &Object) -> Option<&Address> {
    let wanted = match &object.identity {
        Identity::Zone { .. } | Identity::User { .. } | Identity::Group { .. } => return None,
        Identity::Record { zone, .. } => return Some(zone),
        Identity::GroupPolicy { .. } | Identity::GroupAttachment { .. } => "aws_iam_group",
        Identity::Membership { .. }
        | Identity::UserPolicy { .. }
        | Identity::UserAttachment { .. } => "aws_iam_user",
    };
    object.dependencies().find(|address| address.resource_type() == wanted)
}

async fn find_each(
    (iam, route53): &(aws_sdk_iam::Client, aws_sdk_route53::Client),
    objects: Vec<(&Address, &Object)>,
) -> Result<Existing, Failure> {
    let mut searches = Vec::new();
    for (address, object) in objects {
        searches.push(async move {
            let id = match &object.identity {
                Identity::Zone { domain } => route53::zone(route53, domain).await?,
                identity => iam::find(iam, identity).await?,
            };
            Ok::<_, Failure>(id.map(|id| (address.clone(), id)))
        });
    }
    let found: Vec<_> =
        stream::iter(searches).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
