//! IAM users and groups, and the retirement of access keys.

mod attached;
mod client;
mod credentials;
mod keys;
mod quotas;
mod removal;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use tfleet_render::{Configuration, Identity, Object};
use tfleet_schemas::{
    Account, Address, Change, Coverage, Credential, Desired, Kind, Lookups, Reason, Resource,
    ResourceKey, Status, Verdict,
};
use tfleet_terraform::State;

use self::client::Iam;
use self::writes::PlannedWrites;
use super::family::{DirectChange, Family, Found, Listing, Refusal, StackView, Stage};
use crate::context::RunContext;
use crate::error::{Failure, ResourceErrors, waiting_for};
use crate::guard::PlannedChange;

#[derive(Default)]
pub(super) struct IamFamily {
    /// The calls behind the direct changes of the latest plan.
    writes: PlannedWrites,
}

#[async_trait]
impl Family for IamFamily {
    /// A group's members. Deleting the group would end their memberships behind terraform's back.
    fn dependants<'d>(
        &self,
        cx: &RunContext<'_>,
        key: &ResourceKey,
        desired: &'d Desired,
    ) -> Vec<&'d ResourceKey> {
        let is_member = |resource: &Resource| {
            let Some(Resource::IamUser(user)) = resource.at(cx.now) else { return false };
            let mut groups = user.spec.access.iter().flat_map(|access| &access.groups);
            groups.any(|group| group.name.as_str().eq_ignore_ascii_case(&desired[key].version.name))
        };
        let users = desired.iter().filter(|_| key.kind() == Kind::IamGroup);
        users
            .filter(|(_, it)| it.resource.as_ref().is_some_and(is_member))
            .map(|(key, _)| key)
            .collect()
    }

    fn refusal(
        &self,
        view: StackView<'_>,
        key: &ResourceKey,
        resource: Option<&Resource>,
    ) -> Option<Refusal> {
        (resource.is_some() && key.kind() == Kind::IamUser && view.cx.account().sso).then(|| {
            let message = "this account uses SSO, and takes no IAM users";
            Refusal {
                verdict: Verdict::new(Status::Blocked, Reason::SsoOnly, message),
                allows_deletion: true,
            }
        })
    }

    async fn plan_recovery(&mut self, view: StackView<'_>) -> Result<Vec<DirectChange>, Failure> {
        self.writes = PlannedWrites::default();
        keys::plan_unknown_secrets(view, &mut self.writes).await
    }

    async fn plan_retirement(
        &mut self,
        view: StackView<'_>,
        is_trusted: bool,
        lookups: &mut Lookups,
    ) -> Result<(Vec<DirectChange>, ResourceErrors), Failure> {
        self.writes = PlannedWrites::default();
        keys::plan_retirement(view, is_trusted, &mut lookups.retired_keys, &mut self.writes).await
    }

    fn removed_objects(&self, view: StackView<'_>, made: &BTreeSet<Change>) -> BTreeSet<Address> {
        keys::retired_objects(view, made)
    }

    async fn find(
        &self,
        view: StackView<'_>,
        object: &Object,
        _: &str,
    ) -> Result<Option<Found>, Failure> {
        Ok(Iam::of(view.cx.aws).await?.find(&object.identity).await?.map(Found::from))
    }

    /// IAM does not keep a key's label.
    fn can_find(&self, object: &Object) -> bool {
        !matches!(object.identity, Identity::AccessKey { .. })
    }

    /// A membership waits if its group is neither declared nor in IAM.
    async fn list(
        &mut self,
        view: StackView<'_>,
        missing: &BTreeSet<&Address>,
        _: &Coverage,
        listing: &mut Listing,
    ) -> Result<(), Failure> {
        let mut joining = BTreeMap::<_, Vec<_>>::new();
        for &address in missing {
            let object = &view.configuration.objects()[address];
            if let Identity::Membership { group, .. } = &object.identity
                && object.dependencies().all(|needed| needed.resource_type() != "aws_iam_group")
            {
                joining.entry(group).or_default().push(address);
            }
        }
        for (name, memberships) in joining {
            let group = Identity::Group { name: name.clone() };
            let verdict = match Iam::of(view.cx.aws).await?.find(&group).await {
                Ok(Some(_)) => continue,
                Ok(None) => waiting_for(&format!("the group {name}")),
                Err(failure) if failure.transient => return Err(failure),
                Err(failure) => failure.verdict(),
            };
            listing
                .unavailable
                .extend(memberships.into_iter().map(|it| (it.clone(), verdict.clone())));
        }
        Ok(())
    }

    fn import_conflict(&self, _: &Address, object: &Object, _: &Found) -> Option<String> {
        let what = match &object.identity {
            Identity::User { name } => format!("the user {name}"),
            Identity::Group { name } => format!("the group {name}"),
            Identity::Password { user } => format!("a password for {user}"),
            // To grant what has been granted by hand changes nothing.
            _ => return None,
        };
        Some(format!("{what} already exists: set `adopt: true` to take it over"))
    }

    fn is_primary(&self, _: &ResourceKey, address: &Address) -> bool {
        ["aws_iam_user", "aws_iam_group"].contains(&address.resource_type())
    }

    async fn complete_plan(
        &mut self,
        view: StackView<'_>,
        _: &Coverage,
        changes: &mut [PlannedChange],
    ) -> Result<Vec<DirectChange>, Failure> {
        self.writes = PlannedWrites::default();
        quotas::add_keys(view, changes).await?;
        removal::plan(view, changes, &mut self.writes).await
    }

    async fn stages(
        &self,
        _: StackView<'_>,
        permitted: &[&PlannedChange],
    ) -> Result<Vec<Stage>, Failure> {
        // Terraform does not know that these deletions have to come before other changes.
        let first =
            quotas::making_room(permitted).chain(removal::leaving_deleted_groups(permitted));
        let first = Stage::Terraform(first.cloned().collect());
        Ok(self.writes.stages(permitted).chain([first]).collect())
    }

    async fn credentials_before(
        &self,
        cx: &RunContext<'_>,
        object: &Object,
    ) -> Result<Option<BTreeSet<String>>, Failure> {
        Ok(match &object.identity {
            Identity::Password { .. } => Some(BTreeSet::new()),
            Identity::AccessKey { user, .. } => {
                Some(Iam::of(cx.aws).await?.keys(user).await?.into_keys().collect())
            }
            _ => None,
        })
    }

    fn credentials(
        &self,
        configuration: &Configuration,
        state: &State,
        account: &Account,
    ) -> BTreeMap<ResourceKey, Vec<Credential>> {
        credentials::credentials(configuration, state, account)
    }
}
