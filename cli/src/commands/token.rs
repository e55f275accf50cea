//! `token` and `dashboard`.

use anyhow::{Context as _, Result};
use serde_json::json;
use tfleet_dispatcher::Token;

use super::context::Context;
use crate::exit::Exit;
use crate::{output, own_token};

pub(super) fn token(context: &Context, name: &str) -> Result<Exit> {
    let token = Token::generate();
    let (token, sha256) = (token.expose(), Token::hash(token.expose()));
    context.report(&json!({"name": name, "token": token, "sha256": sha256}), token);
    if !context.json {
        let (key, subject) = (json!(name), json!(format!("token:{name}")));
        output::note(format_args!(
            "\nThe token is shown only now. Add this to the dispatchers' configuration:\n\n\
             [access.tokens.{key}]\nsha256 = \"{sha256}\"\n\n\
             [[access.grants]]\nto = [{subject}]\nrole = \"viewer\"    # or planner, publisher, approver, admin"
        ));
    }
    Ok(Exit::Success)
}

pub(super) fn dashboard(context: &Context) -> Result<Exit> {
    let (config, file) = (&context.config, context.config.token_file());
    let base =
        context.remote.as_ref().map(|it| it.base_url.clone()).or(config.http.public_url.clone());
    let base = base.unwrap_or_else(|| {
        format!("http://{}", config.http.listen).replace("0.0.0.0", "127.0.0.1")
    });
    let mut url = format!("{}/", base.trim_end_matches('/'));
    if !config.access.authenticates_http() && (context.remote.is_none() || file.exists()) {
        let unreadable = || {
            format!("cannot read {}, which a dispatcher makes at its first start", file.display())
        };
        // A browser does not send the fragment, so it reaches no proxy's log.
        url += &format!("#token={}", own_token::read(&file).with_context(unreadable)?.expose());
    }
    context.report(&json!({"url": url}), &url);
    Ok(Exit::Success)
}
