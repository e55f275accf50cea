//! IAM users, groups, roles and policies, and the retirement of access keys.

mod attached;
mod check;
mod client;
mod credentials;
mod declared;
mod details;
mod document;
mod existence;
mod export;
mod inventory;
mod keys;
mod lookup;
mod policies;
mod quotas;
mod removal;
mod report;
mod reserved;
mod trust;
mod undeclared;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use tfleet_render::{Configuration, Identity, Object};
use tfleet_schemas::{
    Account, Address, Change, Coverage, Credential, Desired, Kind, Lookups, ManagedPolicy, Reason,
    Resource, ResourceKey, Status, UndeclaredGrants, Verdict,
};
use tfleet_terraform::State;

use self::client::Iam;
use self::declared::Declared;
use self::existence::POLICY;
use self::inventory::LazyInventory;
use self::lookup::LookUp;
use self::reserved::Reserved;
use self::undeclared::Unwanted;
use self::writes::PlannedWrites;
use super::family::{DirectChange, Family, Found, Listing, Refusal, StackView, Stage, Undeclared};
use crate::context::RunContext;
use crate::error::{Failure, ResourceErrors, RunError};
use crate::guard::PlannedChange;

#[derive(Default)]
pub(super) struct IamFamily {
    inventory: LazyInventory,
    /// Absent until a change may concern one of them.
    reserved: Option<Reserved>,
    unwanted: Unwanted,
    /// The calls behind the direct changes of the latest plan.
    writes: PlannedWrites,
}

#[async_trait]
impl Family for IamFamily {
    /// A group's members, and whoever names a policy.
    fn dependants<'d>(
        &self,
        cx: &RunContext<'_>,
        key: &ResourceKey,
        desired: &'d Desired,
    ) -> Vec<&'d ResourceKey> {
        let (account, is_named) =
            (cx.account(), |name: &str| name.eq_ignore_ascii_case(key.name()));
        let is_own =
            |it: &ManagedPolicy| it.owner() == Some(account.id.as_str()) && is_named(it.name());
        let needs_it = |it: Declared| match key.kind() {
            Kind::IamGroup => it.groups().any(|group| is_named(&group.name)),
            _ => it.policies(account).iter().any(is_own),
        };
        let all = desired.iter().filter(|_| matches!(key.kind(), Kind::IamGroup | Kind::IamPolicy));
        let current = all.filter_map(|(key, it)| Some((key, it.resource.as_ref()?.at(cx.now)?)));
        current
            .filter(|(_, it)| Declared::of(it).is_some_and(needs_it))
            .map(|(key, _)| key)
            .collect()
    }

    async fn look_up(
        &self,
        cx: &RunContext<'_>,
        resources: &[(&ResourceKey, &Resource)],
        state: &State,
        _: bool,
        lookups: &mut Lookups,
    ) -> Result<ResourceErrors, RunError> {
        let look_up = LookUp { cx, state, inventory: &self.inventory, earlier: &lookups.iam };
        lookups.iam = look_up.all(resources).await?;
        Ok(ResourceErrors::default())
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

    async fn removed_objects(
        &mut self,
        view: StackView<'_>,
        made: &BTreeSet<Change>,
    ) -> Result<BTreeSet<Address>, Failure> {
        Ok(keys::retired_objects(view, made))
    }

    async fn confirm_absence(
        &self,
        view: StackView<'_>,
        absent: &BTreeSet<&Address>,
    ) -> Result<(), Failure> {
        existence::confirm_absence(view, absent).await
    }

    async fn find(
        &self,
        view: StackView<'_>,
        object: &Object,
        _: &str,
    ) -> Result<Option<Found>, Failure> {
        Ok(existence::find(view, &object.identity).await?.map(Found::from))
    }

    /// IAM does not keep a key's label.
    fn can_find(&self, object: &Object) -> bool {
        !matches!(object.identity, Identity::AccessKey { .. })
    }

    async fn list(
        &mut self,
        view: StackView<'_>,
        missing: &BTreeSet<&Address>,
        checked: &Coverage,
        listing: &mut Listing,
    ) -> Result<(), Failure> {
        existence::await_groups(view, missing, listing).await?;
        policies::await_unused(view, listing).await?;
        self.reserved = Reserved::of_run(view, checked, listing).await?;

        let (holdings, credentials_as_of) =
            check::check(view, &self.inventory, checked, listing).await?;
        let (undeclared, unwanted) = undeclared::sort(view, holdings);
        (listing.undeclared, self.unwanted) =
            (Undeclared { credentials_as_of, ..undeclared }, unwanted);
        Ok(())
    }

    fn import_conflict(&self, _: &Address, object: &Object, _: &Found) -> Option<String> {
        let what = match &object.identity {
            Identity::Entity(entity) => format!("the {entity}"),
            Identity::Policy { .. } => {
                format!("the policy {}", object.text("name").unwrap_or_default())
            }
            Identity::InlinePolicy { of, name } => format!("the inline policy {name} of the {of}"),
            Identity::Password { user } => format!("a password for {user}"),
            // To grant what has been granted by hand changes nothing.
            _ => return None,
        };
        Some(format!("{what} already exists: set `adopt: true` to take it over"))
    }

    fn is_primary(&self, _: &ResourceKey, address: &Address) -> bool {
        ["aws_iam_user", "aws_iam_group", "aws_iam_role", POLICY].contains(&address.resource_type())
    }

    async fn complete_plan(
        &mut self,
        view: StackView<'_>,
        repaired: &Coverage,
        changes: &mut [PlannedChange],
    ) -> Result<Vec<DirectChange>, Failure> {
        self.writes = PlannedWrites::default();
        quotas::add_keys(view, changes).await?;
        policies::add_keys(view, changes);
        trust::mark(view, changes).await?;
        let mut direct = removal::plan(view, changes, &mut self.writes).await?;
        let planned = BTreeSet::from_iter(direct.iter().map(|it| it.planned.address().clone()));
        let unwanted = std::mem::take(&mut self.unwanted).plan(view, repaired, &mut self.writes);
        direct.extend(unwanted.into_iter().filter(|it| !planned.contains(it.planned.address())));
        let writes =
            !(view.cx.request.operation.is_dry_run() || (changes.is_empty() && direct.is_empty()));
        if writes && self.reserved.is_none() {
            let has_role = |it: &DirectChange| {
                it.planned.owner.as_ref().is_some_and(|it| it.kind() == Kind::IamRole)
            };
            self.reserved = Some(match direct.iter().any(has_role) {
                true => Reserved::look_up(view.cx.aws, &view.cx.workspace.accounts).await?,
                false => Reserved::own_users(view.cx.aws).await?,
            });
        }
        if let Some(reserved) = &self.reserved {
            reserved.mark(changes.iter_mut().chain(direct.iter_mut().map(|it| &mut it.planned)));
        }
        Ok(direct)
    }

    fn deletes_undeclared(&self, resource: &Resource) -> bool {
        Declared::of(resource).is_some_and(|it| it.undeclared == UndeclaredGrants::Delete)
    }

    async fn stages(
        &self,
        view: StackView<'_>,
        permitted: &[&PlannedChange],
    ) -> Result<Vec<Stage>, Failure> {
        let direct = self.writes.stages(permitted).collect::<Vec<_>>();
        let direct = direct.into_iter().chain(removal::end_memberships(view, permitted).await?);
        // Terraform does not know that these deletions have to come before other changes.
        let first =
            quotas::making_room(permitted).chain(removal::leaving_deleted_groups(permitted));
        let first = Stage::Terraform(first.cloned().collect());
        Ok(direct.chain([first]).chain(policies::before_deletions(permitted)).collect())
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
