//! Lists the accounts of an organization, with their units and tags.

use std::collections::{BTreeMap, BTreeSet};

use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_sdk_organizations::types::{Account, AccountState, AccountStatus};
use aws_sdk_organizations::{Client, config};
use futures::{StreamExt, TryStreamExt, stream};
use tfleet_schemas::{AccountId, Labels, ListedAccount, Reason, Region, RoleArn, SetAside};

use super::environment::Aws;
use super::sdk::{CallError, failure};
use crate::error::Failure;

/// Organizations allows an account about ten calls a second of each kind.
const CALLS_AT_ONCE: usize = 4;
const ATTEMPTS: u32 = 5;
const SESSION_NAME: &str = "tfleet-directory";

/// Which of an organization's accounts are wanted, and how to reach it.
#[derive(Debug)]
pub struct OrganizationQuery<'a> {
    /// Any region of the organization's partition.
    pub region: &'a Region,
    pub assume_role: Option<&'a RoleArn>,
    pub external_id: Option<&'a str>,
    /// With none, every account but the management account.
    pub units: &'a [String],
    /// These are wanted wherever they are.
    pub ids: BTreeSet<&'a AccountId>,
}

/// Each unit's path, and the ids of the accounts that are directly in it.
type Tree = Vec<(String, Vec<String>)>;

impl Aws {
    /// The wanted accounts, the oldest first. Any failed call fails the whole listing.
    pub async fn list_organization(
        &self,
        query: &OrganizationQuery<'_>,
    ) -> Result<Vec<ListedAccount>, Failure> {
        let client = &self.organizations(query).await;
        let pages = client.list_accounts().into_paginator().send().try_collect().await;
        let mut accounts = all(pages, "accounts", |page| page.accounts)?;
        accounts.sort_by_key(|it| (it.joined_timestamp, it.id.clone()));

        let tree = tree(client).await?;
        let exists = |unit: &&String| tree.iter().any(|(path, _)| Labels::unit_covers(unit, path));
        if let Some(unknown) = query.units.iter().find(|unit| !exists(unit)) {
            let why = format!("organization.units has {unknown}, and the organization does not");
            return Err(Failure::permanent(Reason::NotFound, why));
        }
        let units: BTreeMap<_, _> =
            tree.iter().flat_map(|(path, ids)| ids.iter().map(move |id| (id, path))).collect();

        let mut wanted = Vec::new();
        for account in &accounts {
            let Some(id) = account.id().and_then(|id| id.parse().ok()) else { continue };
            let unit = account.id.as_ref().and_then(|id| units.get(id)).map(|it| it.to_string());
            let covers = |own: &String| query.units.iter().any(|it| Labels::unit_covers(it, own));
            let is_chosen = query.units.is_empty() || unit.as_ref().is_none_or(covers);
            if query.ids.contains(&id) || (is_chosen && !is_management(account)) {
                let name = account.name().unwrap_or_default().to_owned();
                let listed =
                    ListedAccount { id, name, set_aside: set_aside(account), labels: None };
                wanted.push(with_labels(client, listed, unit));
            }
        }
        stream::iter(wanted).buffered(CALLS_AT_ONCE).try_collect().await
    }

    async fn organizations(&self, query: &OrganizationQuery<'_>) -> Client {
        // The SDK finds the partition's one endpoint of Organizations from any of its regions.
        let region = if query.region.is_opt_in() { "us-east-1" } else { query.region.as_str() };
        let base = self.0.to_builder().region(aws_config::Region::new(region.to_owned())).build();
        let mut config = config::Builder::from(&base)
            .retry_config(RetryConfig::adaptive().with_max_attempts(ATTEMPTS));
        if let Some(role) = query.assume_role {
            let mut role = AssumeRoleProvider::builder(role.as_str()).session_name(SESSION_NAME);
            if let Some(id) = query.external_id {
                role = role.external_id(id);
            }
            config = config.credentials_provider(role.configure(&base).build().await);
        }
        Client::from_conf(config.build())
    }
}

async fn tree(client: &Client) -> Result<Tree, Failure> {
    let pages = client.list_roots().into_paginator().send().try_collect().await;
    let roots = all(pages, "root", |page| page.roots)?.into_iter();
    let mut parents = Vec::from_iter(roots.filter_map(|root| Some((root.id?, "/".to_owned()))));
    let mut tree = Tree::new();
    while let Some((parent, path)) = parents.pop() {
        let units = client.list_organizational_units_for_parent().parent_id(&parent);
        let pages = units.into_paginator().send().try_collect().await;
        for unit in all(pages, "units", |page| page.organizational_units)? {
            // A slash in a unit's name must not make it pass for a unit beneath another.
            let name = unit.name().unwrap_or_default().replace('%', "%25").replace('/', "%2F");
            let path = format!("{}/{name}", path.trim_end_matches('/'));
            parents.extend(unit.id.map(|id| (id, path)));
        }
        let accounts = client.list_accounts_for_parent().parent_id(&parent);
        let pages = accounts.into_paginator().send().try_collect().await;
        let accounts = all(pages, "accounts", |page| page.accounts)?;
        tree.push((path, accounts.into_iter().filter_map(|it| it.id).collect()));
    }
    Ok(tree)
}

async fn with_labels(
    client: &Client,
    account: ListedAccount,
    unit: Option<String>,
) -> Result<ListedAccount, Failure> {
    let Some(unit) = unit else { return Ok(account) };
    let tags = client.list_tags_for_resource().resource_id(account.id.as_str());
    let tags = all(tags.into_paginator().send().try_collect().await, "tags", |page| page.tags)?;
    let labels = tags.into_iter().map(|it| (it.key, it.value)).chain([(Labels::UNIT.into(), unit)]);
    Ok(ListedAccount { labels: Some(Labels(labels.collect())), ..account })
}

fn all<Page, Item, E: CallError>(
    pages: Result<Vec<Page>, aws_sdk_organizations::error::SdkError<E>>,
    what: &str,
    items: impl Fn(Page) -> Option<Vec<Item>>,
) -> Result<Vec<Item>, Failure> {
    let pages = pages.map_err(|error| {
        let mut causes = std::iter::successors(std::error::Error::source(&error), |it| it.source());
        match causes.any(|it| it.is::<aws_credential_types::provider::error::CredentialsError>()) {
            true => Failure::permanent(
                Reason::BadCredentials,
                "there are no credentials for the organization: check this machine's own, and organization.assume_role",
            ),
            false => failure(&format!("list the organization's {what}"), &error),
        }
    })?;
    Ok(pages.into_iter().filter_map(items).flatten().collect())
}

/// An account's ARN is in the management account.
fn is_management(account: &Account) -> bool {
    account.arn().and_then(|arn| arn.split(':').nth(4)) == account.id()
}

/// A state that this release does not know counts as not active.
fn set_aside(account: &Account) -> Option<SetAside> {
    let state = account.state().map(AccountState::as_str);
    match state.or(account.status().map(AccountStatus::as_str)) {
        Some("ACTIVE") => None,
        Some("SUSPENDED") => Some(SetAside::Suspended),
        Some("CLOSED" | "PENDING_CLOSURE") => Some(SetAside::Closed),
        _ => Some(SetAside::NotActive),
    }
}
