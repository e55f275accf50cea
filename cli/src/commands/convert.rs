//! `convert`.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;
use tfleet_bucket::ExistingState;
use tfleet_formats::{Document, Repository, Row};
use tfleet_schemas::StateSpec;
use tfleet_worker::Aws;

use super::context::Context;
use crate::args::{Convert, Destination};
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output;

pub(super) fn convert(context: &Context, args: &Convert) -> Result<Exit> {
    let resources = context.read(&args.files)?.into_iter();
    let documents: Vec<_> =
        resources.map(|resource| Document { resource, comments: Vec::new() }).collect();
    output::documents(&documents, &args.destination, context.json)?;
    Ok(Exit::Success)
}

pub(super) async fn terraform(context: &Context, folder: &Path, to: &Destination) -> Result<Exit> {
    let repository = tokio::task::block_in_place(|| Repository::read(folder)).map_err(BadInput)?;
    let (aws, mut workspaces) = (Aws::load().await, Vec::new());
    for (state, prefix) in repository.backends() {
        workspaces.push(workspaces_of(&aws, &state, &prefix).await.map_err(|it| it.to_string()));
    }
    let converted =
        repository.convert(&workspaces, context.config.known_accounts(), context.account.as_ref());
    if converted.rows.is_empty() {
        bail!(BadInput(format!(
            "{} has no terraform root and no Terragrunt unit",
            folder.display()
        )));
    }
    output::documents(&converted.documents, to, context.json)?;
    if context.json {
        converted.rows.iter().for_each(output::json);
        output::json(&json!({"configuration": converted.configuration}));
        return Ok(Exit::Success);
    }
    let row = |Row { folder, stack, needs }: &Row| {
        let stack = stack.as_deref().unwrap_or("not converted");
        [folder, stack, &needs.join("; ")].map(output::cell)
    };
    output::table(["FOLDER", "STACK", "NEEDS A PERSON"], converted.rows.iter().map(row));
    output::line(format_args!(
        "\nThe workers' configuration needs:\n\n{}",
        output::plain(&converted.configuration)
    ));
    Ok(Exit::Success)
}

/// The workspaces that have a state.
async fn workspaces_of(aws: &Aws, spec: &StateSpec, prefix: &str) -> Result<Vec<String>> {
    let state = ExistingState::connect(spec, aws.for_bucket()).await?;
    let default = state.exists().await?.then(|| "default".to_owned());
    Ok(default.into_iter().chain(state.workspaces(prefix).await?).collect())
}
