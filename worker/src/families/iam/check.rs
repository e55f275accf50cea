//! Compares resources with IAM: which objects are as they were applied, and what was added by hand.
//!
//! An object that may differ is left to terraform, which alone decides what a repair is.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use serde::de::IgnoredAny;
use serde_json::Value;
use tfleet_render::{EntityKind, Identity, Object};
use tfleet_schemas::{Address, Coverage, Moment, ResourceKey, UndeclaredGrants};

use super::attached::Attached;
use super::attached::AttachedKind::{
    self, AccessKey, InlinePolicy, ManagedPolicy, Membership, Password,
};
use super::client::{Iam, ask_all, if_allowed};
use super::declared::Declared;
use super::details::Details;
use super::document;
use super::inventory::{FEW, Inventory, LazyInventory};
use super::report::{CredentialReport, Credentials, seconds};
use crate::error::Failure;
use crate::families::family::{Listing, StackView};

/// What each resource that was searched has in IAM, declared or not.
pub(super) type Holdings = BTreeMap<ResourceKey, Vec<Attached>>;

/// The addresses of each resource's objects in the state.
type Stored<'a> = BTreeMap<&'a ResourceKey, Vec<&'a Address>>;

/// Also gives the time of the credential report, if it used one.
pub(super) async fn check(
    view: StackView<'_>,
    inventory: &LazyInventory,
    checked: &Coverage,
    listing: &mut Listing,
) -> Result<(Holdings, Option<Moment>), Failure> {
    let (cx, searched) = (view.cx, searched(view, checked, listing));
    let is_whole_check = *checked == Coverage::ALL && cx.request.operation.check().is_some();
    let inventory = inventory.get(cx.aws, is_whole_check || searched.len() > FEW).await?;
    let has_users = searched.iter().any(|(_, it)| it.access.is_some());
    let report = match inventory.filter(|_| has_users) {
        Some(_) => if_allowed(CredentialReport::read(&Iam::of(cx.aws).await?).await)?,
        None => None,
    };

    let mut stored = Stored::new();
    for (address, tracked) in view.manifest.objects.iter().filter(|(it, _)| view.state.contains(it))
    {
        stored.entry(&tracked.resource).or_default().push(address);
    }
    let (sent, mut questions) = (cx.request.sent(), Vec::new());
    for (key, declared) in &searched {
        let own = stored.get(key).map_or(&[][..], Vec::as_slice);
        // The report is too old to end drift that has been seen, or to say that nothing is to be deleted.
        let is_urgent = cx.request.has_undeclared.contains(key)
            || (declared.undeclared == UndeclaredGrants::Delete && sent.contains(key));
        let report = report.as_ref().filter(|_| !is_urgent);
        questions.push(holdings(view, declared, own, inventory, report).map(Ok));
    }
    let answers = ask_all(questions).await?;
    let mut all = Holdings::new();
    for ((key, declared), answer) in searched.iter().zip(answers) {
        match answer {
            Ok(has) => _ = all.insert((*key).clone(), has),
            Err(failure) if failure.transient => return Err(failure),
            Err(failure) if cx.request.operation.check().is_some() => {
                listing.unavailable.insert(declared.entity.address(), failure.verdict());
            }
            Err(error) => {
                tracing::warn!(%error, "{key} is not searched for what was added by hand")
            }
        }
    }

    for (address, object) in view.configuration.objects() {
        let has = all.get(&object.owner).map_or(&[][..], Vec::as_slice);
        if inventory.is_some_and(|it| is_unchanged(view, (address, object), it, has)) {
            listing.unchanged.insert(address.clone());
        }
    }
    Ok((all, report.and_then(|it| it.made_at)))
}

/// The users, groups and roles to look at. One that does not report what is undeclared is looked at
/// whenever it is sent, too.
fn searched<'a>(
    view: StackView<'a>,
    checked: &Coverage,
    listing: &Listing,
) -> Vec<(&'a ResourceKey, Declared<'a>)> {
    let (sent, is_any_asked) = (view.cx.request.sent(), !view.asked_deletions().is_empty());
    let all = view.manifest.resources.iter();
    let all = all.filter_map(|(key, it)| Some((key, Declared::of(it.resource.as_ref()?)?)));
    let is_searched = |(key, it): &(&ResourceKey, Declared)| {
        let address = it.entity.address();
        let is_wanted = checked.includes(Some(key))
            || (sent.contains(key) && it.undeclared != UndeclaredGrants::Report)
            || (is_any_asked && it.undeclared == UndeclaredGrants::Delete);
        is_wanted
            && view.configuration.objects().contains_key(&address)
            && (view.state.contains(&address) || (it.adopt && listing.found.contains_key(&address)))
    };
    all.filter(is_searched).collect()
}

/// IAM is asked only for what the inventory and the report do not settle.
async fn holdings(
    view: StackView<'_>,
    Declared { entity, .. }: &Declared<'_>,
    stored: &[&Address],
    inventory: Option<&Inventory>,
    report: Option<&CredentialReport>,
) -> Result<Vec<Attached>, Failure> {
    let mut has = Vec::new();
    let mut unknown: Vec<AttachedKind> = match inventory.and_then(|it| it.get(entity)) {
        Some(details) => {
            has.extend(details.attached());
            Vec::new()
        }
        None if entity.kind == EntityKind::Role => vec![InlinePolicy, ManagedPolicy],
        None => vec![InlinePolicy, ManagedPolicy, Membership],
    };
    if entity.kind == EntityKind::User {
        let (secrets, expected) = stored_secrets(view, stored);
        match report.and_then(|it| it.of(&entity.name)) == Some(&expected) {
            true => has.extend(secrets),
            false => unknown.extend([Password, AccessKey]),
        }
    }
    for kind in unknown {
        let ids = Iam::of(view.cx.aws).await?.list(entity, kind).await?;
        has.extend(ids.iter().map(|id| kind.of(entity, id)));
    }
    Ok(has)
}

/// A user's password and keys as the state has them, and as the report should then have them.
fn stored_secrets(view: StackView<'_>, stored: &[&Address]) -> (Vec<Attached>, Credentials) {
    let (mut secrets, mut expected) = (Vec::new(), Credentials::default());
    let types = ["aws_iam_access_key", "aws_iam_user_login_profile"];
    for address in stored.iter().filter(|it| types.contains(&it.resource_type())) {
        let Some(secret) = Attached::at(address, view.state) else { continue };
        let made_at = || seconds(&view.state.attribute::<String>(address, "create_date")?);
        match secret.kind {
            Password => expected.has_password = true,
            _ => expected.keys.push(made_at().unwrap_or_default()),
        }
        secrets.push(secret);
    }
    expected.keys.sort_unstable();
    (secrets, expected)
}

fn is_unchanged(
    StackView { state, manifest, .. }: StackView<'_>,
    (address, object): (&Address, &Object),
    inventory: &Inventory,
    has: &[Attached],
) -> bool {
    let says = |argument, live: &Value| {
        let declared = object.text(argument).and_then(|it| serde_json::from_str(it).ok());
        declared.is_some_and(|it| document::is_same(&it, live))
    };
    let is_sound = state.attributes::<IgnoredAny>(address, 0).is_some();
    is_sound
        && match &object.identity {
            Identity::Policy { arn } => {
                let live = inventory.policies.get(&object.owner.name().to_ascii_lowercase());
                state.id_of(address) == Some(arn)
                    && live.is_some_and(|it| it.arn == *arn && says("policy", &it.document))
            }
            Identity::Entity(entity) => inventory.get(entity).is_some_and(|live| {
                let other = manifest.lookups.iam.tags.get(&object.owner).map(|it| &it.other);
                state.id_of(address) == Some(&entity.name)
                    && live.entity == *entity
                    && has_settings(object, live, other.unwrap_or(&BTreeSet::new()))
                    && (entity.kind != EntityKind::Role
                        || says("assume_role_policy", &live.role.trust))
            }),
            identity => {
                let both = Attached::at(address, state).zip(Attached::declared(identity));
                let Some((stored, declared)) = both else { return false };
                let inline = || inventory.get(&stored.to)?.grants.inline.get(&stored.id);
                has.contains(&stored)
                    && (stored == declared
                        || (stored.kind == AccessKey && stored.to == declared.to))
                    && (stored.kind != InlinePolicy
                        || inline().is_some_and(|it| says("policy", it)))
            }
        }
}

fn has_settings(object: &Object, live: &Details, other_tags: &BTreeSet<String>) -> bool {
    const DEFAULT_SESSION: u64 = 3600;
    let tags = live.tags.iter().filter(|(key, _)| !other_tags.contains(*key));
    let session = |seconds: Option<u64>| seconds.unwrap_or(DEFAULT_SESSION);
    let arguments = [
        ("permissions_boundary", object.text("permissions_boundary") == live.boundary.as_deref()),
        ("description", object.text("description").unwrap_or_default() == live.role.description),
        (
            "max_session_duration",
            session(object.number("max_session_duration")) == session(live.role.max_session),
        ),
    ];
    tags.map(|(key, value)| (key.as_str(), value.as_str())).eq(object.tags())
        && arguments.into_iter().all(|(name, is_same)| is_same || object.ignores(name))
}
