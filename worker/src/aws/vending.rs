//! Hands credentials to providers, in the way that ECS hands them to containers.
//!
//! A provider gets an address and a token in place of keys. It asks again before its credentials
//! expire, so neither a long apply nor a pooled process outlives them, and no key is ever written
//! to a configuration or a plan.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tfleet_schemas::{AccountName, Accounts, Secret};
use tfleet_terraform::Environment;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Access, Aws};
use crate::Settings;

/// Each account has a token of its own, so one account's provider cannot ask for another's keys.
type Counters = Arc<BTreeMap<AccountName, (Secret, Access)>>;

#[derive(Debug)]
pub(crate) struct Vending {
    address: SocketAddr,
    counters: Counters,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Vending {
    pub(crate) async fn open(
        aws: &Aws,
        accounts: &Accounts,
        settings: &Settings,
    ) -> std::io::Result<Self> {
        let counter = |account| (Secret::random(), Access::new(aws, account, settings));
        let counters: Counters = Arc::new(
            accounts.iter().map(|(name, account)| (name.clone(), counter(account))).collect(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let router =
            Router::new().route("/credentials/{account}", get(vend)).with_state(counters.clone());
        let server = tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { address, counters, _server: AbortOnDropHandle::new(server) })
    }

    /// The account's access, and the environment through which a provider shares it.
    pub(crate) fn account(&self, name: &AccountName) -> Option<(&Access, Environment)> {
        let (token, access) = self.counters.get(name)?;
        let environment = Environment::default()
            .with(
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                format_args!("http://{}/credentials/{name}", self.address),
            )
            .with("AWS_CONTAINER_AUTHORIZATION_TOKEN", token.expose());
        Some((access, environment))
    }
}

async fn vend(
    State(counters): State<Counters>,
    Path(account): Path<AccountName>,
    headers: HeaderMap,
) -> Result<Json<Value>, (StatusCode, Json<Value>)> {
    let refuse = |status, code: &str, message: &str| {
        (status, Json(json!({"code": code, "message": message})))
    };
    let offered = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let (_, access) =
        counters.get(&account).filter(|(token, _)| token.matches(offered)).ok_or_else(|| {
            refuse(StatusCode::FORBIDDEN, "forbidden", "the token is not this account's")
        })?;

    let (credentials, expiry) = access.credentials().await.map_err(|failure| {
        let status =
            if failure.transient { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::FORBIDDEN };
        refuse(status, &failure.reason.to_string(), &failure.message)
    })?;
    Ok(Json(json!({
        "AccessKeyId": credentials.access_key_id(),
        "SecretAccessKey": credentials.secret_access_key(),
        "Token": credentials.session_token(),
        "Expiration": jiff::Timestamp::try_from(expiry).ok(),
    })))
}
