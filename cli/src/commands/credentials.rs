//! `retire-key` and `credentials`.

use anyhow::{Result, bail};
use serde_json::json;
use tfleet_dispatcher::wire::Issued;
use tfleet_schemas::{Kind, Request, ResourceId, UserName, parse_resources};
use tfleet_worker::{Aws, LocalOptions};

use super::context::Context;
use super::{run, submit};
use crate::args::RetireKey;
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output;

pub(super) async fn retire_key(context: &Context, args: &RetireKey) -> Result<Exit> {
    let Some(account) = &context.account else {
        bail!(BadInput("pass --account NAME to say which account's key it is".to_owned()));
    };
    let delete_at = args.grace.map(|grace| tfleet_worker::now().0.checked_add(grace)).transpose();
    let delete_at =
        delete_at.map_err(|_| BadInput("--grace is too long: use --keep".to_owned()))?;
    let spec = json!({"delete_at": delete_at, "keep": args.keep});
    let data =
        json!({"kind": Kind::IamRetiredKey, "name": args.key_id, "account": account, "spec": spec});
    let request =
        Request::Put(parse_resources(&data, context.validation()).map_err(BadInput::from)?);
    if args.local {
        run::apply(
            context,
            &request,
            LocalOptions { dry_run: args.sending.dry_run, ..LocalOptions::default() },
            None,
        )
        .await
    } else {
        submit::send(context, request, &args.sending).await
    }
}

pub(super) async fn credentials(context: &Context, user: &UserName) -> Result<Exit> {
    let found: Vec<Issued> = match &context.remote {
        Some(remote) => {
            let account = context.account.as_ref().map(|name| ("account", name.as_str()));
            let query = [("user", user.as_str())].into_iter().chain(account);
            remote.get("/credentials", &Vec::from_iter(query)).await?
        }
        None => {
            let key =
                ResourceId { kind: Kind::IamUser, account: None, name: user.to_string() }.key();
            let found = context
                .workspace(&Aws::load().await)
                .await?
                .credentials(&key, context.account.as_ref())
                .await?;
            found.into_iter().map(|(account, credential)| Issued { account, credential }).collect()
        }
    };
    if found.is_empty() {
        bail!(BadInput(format!("tfleet has made no password or access key for {user}")));
    }
    for issued in found {
        context.report(
            &issued,
            format_args!("{}: {}", issued.account, output::describe(&issued.credential)),
        );
    }
    Ok(Exit::Success)
}
