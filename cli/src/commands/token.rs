//! `token`.

use anyhow::Result;
use serde_json::json;
use tfleet_dispatcher::Token;

use super::context::Context;
use crate::exit::Exit;
use crate::output;

pub(super) fn token(context: &Context, name: &str) -> Result<Exit> {
    let token = Token::generate();
    let (token, sha256) = (token.expose(), Token::hash(token.expose()));
    context.report(&json!({"name": name, "token": token, "sha256": sha256}), token);
    if !context.json {
        let (key, subject) = (json!(name), json!(format!("token:{name}")));
        output::note(format_args!(
            "\nThe token is shown only now. Add this to the dispatchers' configuration:\n\n\
             [access.tokens.{key}]\nsha256 = \"{sha256}\"\n\n\
             [[access.grants]]\nto = [{subject}]\nrole = \"viewer\"    # or publisher, approver, admin"
        ));
    }
    Ok(Exit::Success)
}
