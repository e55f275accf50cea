//! `delete`.

use anyhow::Result;
use serde_json::json;
use tfleet_schemas::{Request, parse_deletion};
use tfleet_worker::LocalOptions;

use super::context::Context;
use super::{run, submit};
use crate::args::Delete;
use crate::bad_input::BadInput;
use crate::exit::Exit;

pub(super) async fn delete(context: &Context, args: &Delete) -> Result<Exit> {
    let Delete { kind, revision, forget, local, allow_deletion, .. } = *args;
    match (kind.has_account(), &context.account) {
        (true, None) => {
            return Err(BadInput(format!(
                "pass --account NAME to say which account's {kind} it is"
            ))
            .into());
        }
        // Ignoring the option would delete the user from accounts that were not meant.
        (false, Some(_)) => {
            let why = "is deleted from all its accounts: drop --account, or remove that account from its `access`";
            return Err(BadInput(format!("an {kind} {why}")).into());
        }
        _ => {}
    }
    let data = json!({"kind": kind, "name": args.name, "account": context.account, "revision": revision, "forget": forget});
    let deletion = parse_deletion(&data, context.validation()).map_err(BadInput::from)?;

    let request = Request::Delete(deletion);
    if local {
        let options = LocalOptions {
            dry_run: args.sending.dry_run,
            allow_deletion,
            override_freeze: args.sending.override_freeze.as_deref(),
            ..LocalOptions::default()
        };
        run::apply(context, &request, options, None).await
    } else {
        submit::send(context, request, &args.sending).await
    }
}
