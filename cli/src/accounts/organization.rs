//! Refreshes the organization's list in the bucket.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use tfleet_bucket::Bucket;
use tfleet_config::{AccountSettings, Lister};
use tfleet_schemas::{ListedAccount, Moment, OrganizationList};
use tfleet_worker::{Aws, OrganizationQuery, now};

use crate::output;

/// How late a fleet's next listing may be before a command makes one itself.
const FLEET_GRACE: Duration = Duration::from_mins(10);

pub(crate) async fn list_organization(
    settings: &AccountSettings,
    aws: &Aws,
) -> Result<Vec<ListedAccount>> {
    let organization = settings.organization.as_ref().context("there is no [organization]")?;
    let query = OrganizationQuery {
        region: &settings.sample().map_err(|why| anyhow!(why))?.region,
        assume_role: organization.assume_role.as_ref(),
        external_id: organization.external_id.as_deref(),
        units: organization.units.as_deref().unwrap_or_default(),
        ids: settings.tables.values().map(|account| &account.id).collect(),
    };
    Ok(Box::pin(aws.list_organization(&query)).await?)
}

/// Lists the organization, and stores the listing if `lister` may, unless one that began later is there
/// already. `settings` were current at `began`.
pub(super) async fn refresh(
    (settings, began): (&AccountSettings, Moment),
    (aws, bucket): (&Aws, &Bucket),
    lister: Lister<'_>,
) -> Result<OrganizationList> {
    let listing = list_organization(settings, aws).await?;
    let taken = bucket.update_organization(|list| {
        let (may_store, mut next) = (settings.may_store(list, lister), list.clone());
        // A time in the future is a wrong clock's.
        if !may_store || list.listed_at.is_none_or(|at| at <= began || at > now()) {
            settings.take_listing(&mut next, (&listing, began), lister)?;
        }
        if may_store {
            list.clone_from(&next);
        }
        Ok::<_, String>(next)
    });
    taken.await?.map_err(|why| anyhow!(why))
}

/// How long ago the listing began.
pub(super) fn age(list: &OrganizationList) -> Duration {
    let age = list.listed_at.and_then(|at| now().0.duration_since(at.0).try_into().ok());
    age.unwrap_or(Duration::MAX)
}

/// The list for a command that works by itself. While a fleet keeps the list fresh, it is the fleet's.
pub(crate) async fn for_command(
    settings: &AccountSettings,
    (aws, bucket): (&Aws, &Bucket),
    is_forced: bool,
) -> Result<OrganizationList> {
    let period = settings.organization.as_ref().map(|it| it.refresh).unwrap_or_default();
    let is_fresh = |list: &OrganizationList| match list.has_fleet {
        true => age(list) < period.saturating_add(FLEET_GRACE),
        false => age(list) < period && list.selection == Some(settings.selection()),
    };
    match bucket.read_organization().await?.map(|stored| stored.value) {
        Some(list) if is_fresh(&list) && !is_forced => Ok(list),
        stored => {
            match (refresh((settings, now()), (aws, bucket), Lister::CommandLine).await, stored) {
                (Err(error), Some(list)) if !is_forced => {
                    let at = list.listed_at.map(|at| format!("{at:.0}")).unwrap_or_default();
                    output::warning(format_args!("{error}; the accounts are those of {at}"));
                    Ok(list)
                }
                (listed, _) => listed,
            }
        }
    }
}
