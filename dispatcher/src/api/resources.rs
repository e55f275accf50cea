//! Finding resources, reading one, and reading what an undo would send.

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;
use tfleet_schemas::{AccountName, ResourceQuery, SearchQuery};

use super::caller::Call;
use super::events::OfChange;
use super::page::Limit;
use super::problem::{Problem, Result};
use crate::commands::ResourceDetail;
use crate::commands::answers::UndoPreview;
use crate::search::Hits;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfText {
    /// A name, a value or an id, or a part of one, in any letter case.
    #[schemars(example = &"ann")]
    q: String,
    account: Option<AccountName>,
    #[serde(default)]
    limit: Limit,
}

pub(super) async fn search(call: Call, query: OfText) -> Result<Json<Hits>> {
    let OfText { q, account, limit: Limit(limit) } = query;
    let q = SearchQuery::check_text(&q).map_err(Problem::bad_request)?;
    let query = SearchQuery { q, account, limit };
    Ok(Json(call.dispatcher().commands.search_for(&query, &call.who).await?))
}

pub(super) async fn show(call: Call, query: ResourceQuery) -> Result<Json<ResourceDetail>> {
    Ok(Json(call.dispatcher().commands.resource_for(&query, &call.who).await?))
}

pub(super) async fn undo(
    call: Call,
    OfChange { change_id }: OfChange,
) -> Result<Json<UndoPreview>> {
    Ok(Json(call.dispatcher().commands.undo_preview(&change_id, &call.who).await?))
}
