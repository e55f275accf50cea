//! Routes that a worker has to serve, since a dispatcher never touches terraform's state.

use std::time::Duration;

use axum::Json;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tfleet_bucket::SavedVersion;
use tfleet_ledger::{WorkerRequest, WorkerResponse};
use tfleet_schemas::{
    AccountName, Credential, Kind, ModuleView, ResourceId, Scope, StackId, StackRef, UserName,
};

use super::caller::Call;
use super::page::{Limit, Page, Paging};
use super::problem::{Problem, Result};
use super::stacks::{StackName, find};
use super::table::Nothing;
use crate::access::Right;

/// How long a worker has to start a request, and then to finish it.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const FINISH_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rebuilt {
    pub stacks: usize,
    /// One error for each manifest that could not be read.
    pub skipped: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Issued {
    pub account: AccountName,
    #[serde(flatten)]
    pub credential: Credential,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfStack {
    stack: StackName,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfVersions {
    stack: StackName,
    #[serde(default)]
    limit: Limit,
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RestoreRequest {
    stack: StackName,
    version: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfUser {
    user: UserName,
    account: Option<AccountName>,
}

pub(super) async fn versions(call: Call, query: OfVersions) -> Result<Json<Page<SavedVersion>>> {
    let OfVersions { stack: StackName(stack), limit, after } = query;
    require_admin(&call, &stack)?;
    let versions: Vec<SavedVersion> =
        send(&call, WorkerRequest::ListStates { stack: stack.clone() }).await?;
    if versions.is_empty() {
        find(&call, &stack, Right::Administer).await?;
    }
    Ok(Json(Paging { limit, after }.page(versions, |it| it.version.clone())))
}

pub(super) async fn configuration(
    call: Call,
    OfStack { stack: StackName(stack) }: OfStack,
) -> Result<Json<Map<String, Value>>> {
    find(&call, &stack, Right::Administer).await?;
    send(&call, WorkerRequest::ShowConfiguration { stack }).await.map(Json)
}

pub(super) async fn view(
    call: Call,
    OfStack { stack: StackName(stack) }: OfStack,
) -> Result<Json<ModuleView>> {
    find(&call, &stack, Right::View).await?;
    let may_send = call.who.may_publish(&stack);
    let view: ModuleView = send(&call, WorkerRequest::ShowModule { stack }).await?;
    // These are whole resources, with their variables and their environment.
    Ok(Json(if may_send { view } else { ModuleView { way_back: None, current: None, ..view } }))
}

pub(super) async fn restore(
    call: Call,
    RestoreRequest { stack: StackName(stack), version }: RestoreRequest,
) -> Result<Json<Nothing>> {
    require_admin(&call, &stack)?;
    tracing::info!(by = call.who.name, %stack, version, "restoring a state");
    send(&call, WorkerRequest::RestoreState { stack, version }).await.map(Json)
}

/// A viewer may read these: they are encrypted, and the same as in the results that a viewer sees.
pub(super) async fn credentials(
    call: Call,
    OfUser { user, account }: OfUser,
) -> Result<Json<Vec<Issued>>> {
    let stack =
        |account: &AccountName| StackRef { account: account.clone(), stack: StackId::iam() };
    if let Some(account) = &account {
        call.who.require(Right::View, &Scope::Stack(stack(account)))?;
    }
    let user = ResourceId { kind: Kind::IamUser, account: None, name: user.to_string() }.key();
    let known = call.dispatcher().ledger.look_up(std::slice::from_ref(&user)).await?;
    if !known.resources.values().flat_map(|it| &it.stacks).any(|holder| call.who.sees(holder)) {
        return Ok(Json(Vec::new()));
    }
    let found: Vec<(AccountName, Credential)> =
        send(&call, WorkerRequest::FetchCredentials { user, account }).await?;
    let visible = found.into_iter().filter(|(account, _)| call.who.sees(&stack(account)));
    Ok(Json(visible.map(|(account, credential)| Issued { account, credential }).collect()))
}

pub(super) async fn rebuild(call: Call, _: Nothing) -> Result<Json<Rebuilt>> {
    call.who.require(Right::Administer, &Scope::Fleet)?;
    send(&call, WorkerRequest::Rebuild).await.map(Json)
}

/// Unlike [`find`], this accepts a deleted stack, whose saved states outlive it.
fn require_admin(call: &Call, stack: &StackRef) -> Result<()> {
    call.who.require(Right::Administer, &Scope::Stack(stack.clone()))?;
    match call.dispatcher().rules().accounts.contains_key(&stack.account) {
        true => Ok(()),
        false => Err(Problem::not_found(format!("there is no account {}", stack.account))),
    }
}

async fn send<T: DeserializeOwned>(call: &Call, request: WorkerRequest) -> Result<T> {
    let (ledger, _permit) = (&call.dispatcher().ledger, call.stream_permit()?);
    match ledger.ask_worker(&request, &call.who.actor(), [START_TIMEOUT, FINISH_TIMEOUT]).await? {
        WorkerResponse::Done(answer) => {
            serde_json::from_value(answer).map_err(Problem::unavailable)
        }
        WorkerResponse::NotFound(why) => Err(Problem::not_found(why)),
        WorkerResponse::Failed(why) => Err(Problem::unavailable(why)),
    }
}
