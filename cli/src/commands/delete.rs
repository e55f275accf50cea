//! `delete`.

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use serde_json::json;
use tfleet_bucket::ManagedBy;
use tfleet_schemas::{Request, ResourceId, StackId, ValidationContext, parse_deletion};
use tfleet_worker::{Aws, LocalOptions};

use super::context::Context;
use super::{run, submit};
use crate::args::Delete;
use crate::bad_input::BadInput;
use crate::exit::Exit;

const MANIFESTS_AT_ONCE: usize = 16;

pub(super) async fn delete(context: &Context, args: &Delete) -> Result<Exit> {
    let Delete { kind, revision, forget, local, allow_deletion, .. } = *args;
    let selects = args.accounts.is_some();
    match (kind.has_account() && !selects, &context.account) {
        (true, None) => {
            return Err(BadInput(format!(
                "pass --account NAME to say which account's {kind} it is"
            ))
            .into());
        }
        (false, Some(_)) if selects => {
            bail!(BadInput("pass either --account or --accounts".into()))
        }
        // Ignoring the option would delete the user from accounts that were not meant.
        (false, Some(_)) => {
            let why = "is deleted from all its accounts: drop --account, or remove that account from its `access`";
            return Err(BadInput(format!("an {kind} {why}")).into());
        }
        _ => {}
    }
    let data = json!({
        "kind": kind, "name": args.name, "account": context.account, "revision": revision, "forget": forget,
        "accounts": args.accounts, "except_accounts": args.except_accounts,
        "regions": (!args.regions.is_empty()).then_some(&args.regions),
    });
    let accounts = match context.remote.as_ref().filter(|_| selects) {
        Some(remote) => Some(submit::accounts_of(remote).await?),
        None => None,
    };
    let validation = context.validation();
    let validation =
        ValidationContext { accounts: accounts.as_ref().or(validation.accounts), ..validation };
    let deletion = parse_deletion(&data, validation).map_err(BadInput::from)?;

    let (id, request) = (deletion.id.clone(), Request::Delete(deletion));
    if local {
        let options = LocalOptions {
            dry_run: args.sending.dry_run,
            allow_deletion,
            override_freeze: args.sending.override_freeze.as_deref(),
            ..LocalOptions::default()
        };
        require_managed(context, &id).await?;
        run::apply(context, &request, options, None).await
    } else {
        submit::send(context, request, &args.sending).await
    }
}

/// A user or a record does not name its stacks, so `--local` runs only the stacks that have it. This
/// fails if that would be none because the name is unknown, or because a fleet owns the resource.
async fn require_managed(context: &Context, id: &ResourceId) -> Result<()> {
    if id.stack().is_some() || (id.kind.has_account() && id.account.is_none()) {
        return Ok(());
    }
    let (bucket, key) = (&context.bucket(&Aws::load().await).await?, &id.key());
    let accounts = context.config.required_accounts()?;
    let stacks = match id.account.as_ref().and_then(|name| accounts.get(name)) {
        Some(account) => bucket.stacks(Some(&account.id)).await?,
        None => accounts.values().map(|account| (account.id.clone(), StackId::iam())).collect(),
    };
    let mut manifests = stream::iter(stacks)
        .map(async |(account, stack)| {
            let files = bucket.stack(&account, &stack);
            match &id.account {
                Some(name) => {
                    files
                        .named(name, &tfleet_bucket::AccountNames::of(accounts))
                        .read_manifest()
                        .await
                }
                None => files.read_manifest().await,
            }
        })
        .buffered(MANIFESTS_AT_ONCE);
    let (mut was_deleted, mut is_in_fleet) = (false, false);
    while let Some(stored) = manifests.next().await {
        let stored = match stored {
            // That stack may have it, and gets a result of its own.
            Err(tfleet_bucket::Error::Unreadable { .. }) => return Ok(()),
            stored => stored?,
        };
        let Some(manifest) = stored.map(|stored| stored.value) else { continue };
        match manifest.resources.get(key).map(|entry| entry.resource.is_some()) {
            Some(true) if manifest.owner == ManagedBy::Local => return Ok(()),
            Some(true) => is_in_fleet = true,
            Some(false) => was_deleted = true,
            None => {}
        }
    }
    if is_in_fleet {
        bail!(BadInput(format!("a fleet owns {key}: drop --local")));
    }
    if !was_deleted {
        bail!(submit::never_managed(key.as_str()));
    }
    Ok(())
}
