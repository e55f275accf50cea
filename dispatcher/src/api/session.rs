//! A signed-in browser. Its cookie is a random text, and the ledger has who that stands for. So
//! signing out ends the session on every dispatcher, whoever has a copy of the cookie.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName};
use serde::{Deserialize, Serialize};
use tfleet_schemas::to_json;

use super::cookies::{self, SESSION};
use super::problem::Result;
use crate::access::claims::Person;
use crate::access::{Principal, Via};
use crate::clock::now;
use crate::service::Dispatcher;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Session {
    /// The hash of the token with which it signed in.
    Token(String),
    /// A [`Person`], signed with a key that changes when the provider's settings do.
    Person(String),
}

impl Session {
    /// Gives the header that sets the cookie.
    pub(super) async fn begin(
        &self,
        dispatcher: &Dispatcher,
        life: Duration,
    ) -> Result<(HeaderName, String)> {
        let cookie = dispatcher.ledger.begin_session(&to_json(self), life).await?;
        Ok(cookies::set(&dispatcher.http, SESSION, cookie.expose(), life))
    }

    /// Grants are looked up for each request, so a change to them takes effect at once.
    pub(super) async fn caller(
        dispatcher: &Dispatcher,
        headers: &HeaderMap,
    ) -> Result<Option<Principal>> {
        let Some(cookie) = cookies::get(headers, SESSION) else { return Ok(None) };
        let (stored, access) =
            (dispatcher.ledger.session(&cookie).await?, &dispatcher.rules().access);
        Ok(stored.and_then(|stored| match serde_json::from_str(&stored).ok()? {
            Self::Token(hash) => access.bearer(&hash, now()),
            Self::Person(signed) => {
                let Person { name, groups } =
                    access.oidc.as_ref()?.verify_signed(SESSION, &signed)?;
                Some(access.person(&name, &groups, Via::Oidc))
            }
        }))
    }

    /// Gives the header that removes the cookie.
    pub(super) async fn end(
        dispatcher: &Dispatcher,
        headers: &HeaderMap,
    ) -> Result<(HeaderName, String)> {
        if let Some(cookie) = cookies::get(headers, SESSION) {
            dispatcher.ledger.end_session(&cookie).await?;
        }
        Ok(cookies::clear(&dispatcher.http, SESSION))
    }
}
