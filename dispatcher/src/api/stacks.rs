//! Stacks, their desired state and their held plans.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_ledger::{Pause, Phase, Placement, StackStatus, StopKind, StoredPlan};
use tfleet_schemas::{
    AccountName, AccountSummary, Kind, Moment, ResourceKey, Scope, StackId, StackRef, Status,
};

use super::caller::Call;
use super::page::{Limit, Page, Paging};
use super::problem::{Problem, Result};
use super::table::Nothing;
use crate::access::Right;
use crate::commands::{Outage, Part, RolloutSummary};
use crate::document;
use crate::status_cache::{Graph, Summaries, Summary};

#[derive(Serialize, JsonSchema)]
pub(super) struct Overview {
    #[serde(flatten)]
    pub(super) fleet: FleetInfo,
    pub(super) stacks: Vec<Summary>,
}

#[derive(PartialEq, Serialize, JsonSchema)]
pub(super) struct FleetInfo {
    accounts: Vec<AccountSummary>,
    pauses: Vec<Pause>,
    rollouts: Vec<RolloutSummary>,
    /// Each service that has refused its latest configuration, and why.
    warnings: Vec<String>,
    /// What keeps the whole fleet from working.
    outages: Vec<Outage>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct StackDetail {
    #[serde(flatten)]
    status: StackStatus,
    graph: Graph,
}

/// One resource's desired state in a stack.
#[derive(Serialize, JsonSchema)]
pub(super) struct StoredResource {
    key: ResourceKey,
    kind: Kind,
    name: String,
    revision: Option<u64>,
    /// When the fleet accepted this version, unless it came from `tfleet run`.
    stored: Option<Moment>,
    sent_by: Vec<String>,
    /// This stack's part of the resource, or null if the resource is to be deleted.
    resource: Option<serde_json::Value>,
    /// No run has applied this version in full.
    pending: bool,
    stopped: Option<StopKind>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    scope: Option<Scope>,
    /// The first segment of the stack, such as `route53`.
    family: Option<String>,
    status: Option<Status>,
    phase: Option<Phase>,
    /// A part of `<account>/<stack>`, in any letter case.
    search: Option<String>,
    #[serde(default)]
    limit: Limit,
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct InScope {
    scope: Option<Scope>,
    #[serde(default)]
    limit: Limit,
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StackPath {
    account: AccountName,
    stack: StackId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct InStack {
    stack: StackName,
    #[serde(default)]
    limit: Limit,
    after: Option<String>,
}

/// `<account>/<stack>`
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(example = &"prod/iam")]
pub(super) struct StackName(pub(super) StackRef);

pub(super) async fn overview(call: Call, _: Nothing) -> Result<Json<Overview>> {
    let all = call.dispatcher().status_cache.current().await?;
    let stacks = visible(&call, &all, None)?.cloned().collect();
    Ok(Json(Overview { fleet: fleet_info(&call).await?, stacks }))
}

pub(super) async fn fleet_info(call: &Call) -> Result<FleetInfo> {
    let (commands, who) = (&call.dispatcher().commands, &call.who);
    let (pauses, rollouts) = (commands.pauses_for(who).await?, commands.rollouts_for(who).await?);
    let mut outages = commands.outages().await?;
    outages.extend((!call.dispatcher().is_ready()).then(|| Outage::new(Part::Broker)));
    Ok(FleetInfo {
        outages,
        accounts: visible_accounts(call),
        pauses,
        rollouts,
        warnings: commands.warnings_for(who).await?,
    })
}

pub(super) async fn accounts(call: Call, paging: Paging) -> Result<Json<Page<AccountSummary>>> {
    Ok(Json(paging.page(visible_accounts(&call), |account| account.name.to_string())))
}

fn visible_accounts(call: &Call) -> Vec<AccountSummary> {
    let rules = call.dispatcher().rules();
    let accounts = rules.accounts.iter().filter(|(name, _)| call.who.sees_account(name));
    accounts.map(AccountSummary::of).collect()
}

pub(super) async fn list(call: Call, filter: Filter) -> Result<Json<Page<StackStatus>>> {
    let Filter { scope, family, status, phase, search, limit, after } = filter;
    let (all, search) =
        (call.dispatcher().status_cache.current().await?, search.map(|it| it.to_lowercase()));
    let found = visible(&call, &all, scope)?.filter(|it| {
        family.as_ref().is_none_or(|family| family == it.stack.stack.family())
            && status.is_none_or(|status| it.status == Some(status))
            && phase.is_none_or(|phase| it.phase == phase)
            && search.as_ref().is_none_or(|part| it.stack.to_string().to_lowercase().contains(part))
    });
    let Page { items, next } =
        Paging { limit, after }.page(found.map(|it| it.stack.clone()), ToString::to_string);
    Ok(Json(Page { items: call.dispatcher().ledger.statuses_of(&items).await?, next }))
}

pub(super) async fn show(
    call: Call,
    StackPath { account, stack }: StackPath,
) -> Result<Json<StackDetail>> {
    let (stack, ledger) = (StackRef { account, stack }, &call.dispatcher().ledger);
    find(&call, &stack, Right::View).await?;
    let status = ledger.statuses_of(std::slice::from_ref(&stack)).await?.remove(0);
    let all = call.dispatcher().status_cache.current().await?;
    let graph = Graph::around(&stack, &all, |other| call.who.sees(other));
    Ok(Json(StackDetail { status, graph }))
}

pub(super) async fn resources(call: Call, query: InStack) -> Result<Json<Page<StoredResource>>> {
    let (InStack { stack: StackName(stack), limit, after }, ledger) =
        (query, &call.dispatcher().ledger);
    find(&call, &stack, Right::View).await?;
    let Page { items, next } =
        Paging { limit, after }.page(ledger.resources(&stack).await?, ToString::to_string);
    let placements =
        ledger.placements(&Vec::from_iter(items.iter().map(|key| (key, &stack)))).await?;
    let mut resources = Vec::new();
    for (key, placement) in items.into_iter().zip(placements) {
        let Some(Placement { desired, is_pending, stop, .. }) = placement else { continue };
        let plain = match stack.module() {
            Some(_) => ledger.plain_variables(&stack, desired.version.stamp).await?,
            None => Vec::new(),
        };
        resources.push(StoredResource {
            kind: key.kind(),
            key,
            resource: document::assemble([&desired]).map(|it| document::masked(it, &plain)),
            name: desired.version.name,
            revision: desired.version.revision,
            stored: Moment::of_stamp(desired.version.stamp),
            sent_by: desired.version.sent_by,
            pending: is_pending || stop.is_some(),
            stopped: stop,
        });
    }
    Ok(Json(Page { items: resources, next }))
}

pub(super) async fn plans(
    call: Call,
    InScope { scope, limit, after }: InScope,
) -> Result<Json<Page<StoredPlan>>> {
    let all = call.dispatcher().status_cache.current().await?;
    let held =
        visible(&call, &all, scope)?.flat_map(|it| it.plans.iter().map(|id| (&it.stack, id)));
    let Page { items: held, next } =
        Paging { limit, after }.page(held, |(stack, id)| format!("{stack} {id}"));
    let mut items = Vec::new();
    for (_, id) in held {
        items.extend(call.dispatcher().ledger.plan(id).await?);
    }
    Ok(Json(Page { items, next }))
}

/// Checks the caller's right first and the stack's existence second, so that a 404 reveals nothing.
pub(super) async fn find(call: &Call, stack: &StackRef, right: Right) -> Result<()> {
    let scope = Scope::Stack(stack.clone());
    call.who.require(right, &scope)?;
    call.dispatcher().commands.stacks(&scope).await.map(drop).map_err(Problem::from)
}

pub(super) fn visible<'a>(
    call: &'a Call,
    all: &'a Summaries,
    scope: Option<Scope>,
) -> Result<impl Iterator<Item = &'a Summary>> {
    let scope = scope.unwrap_or(Scope::Fleet);
    call.who.require_some_of(&scope)?;
    Ok(all
        .values()
        .map(AsRef::as_ref)
        .filter(move |it: &&Summary| scope.includes(&it.stack) && call.who.sees(&it.stack)))
}

impl TryFrom<String> for StackName {
    type Error = tfleet_schemas::InvalidText;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}
