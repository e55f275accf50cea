//! Hands credentials to providers, in the way that ECS hands them to containers.
//!
//! A provider gets an address and a token in place of keys. It asks again before its credentials
//! expire, so neither a long apply nor a pooled process outlives them, and no key is ever written
//! to a configuration or a plan.
//!
//! The built-in kinds' providers are pooled, and pass from one account's token to another's. They get
//! credentials that are already due, so they keep none. A module's code has a [`Grant`], whose token
//! ends with its run.
//!
//! An environment can name only one such address. The provider of a stack's second account has an
//! AWS profile instead, whose `credential_process` is this program, asking on its behalf.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::{Path as Segment, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;
use tfleet_ledger::Ledger;
use tfleet_schemas::{AccountName, Accounts, Digest, Secret, to_json};
use tfleet_terraform::{DataDir, Environment};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::account::AccountClient;
use super::environment::Aws;
use crate::error::Failure;
use crate::settings::Settings;

/// The subcommand of this program that calls [`credential_process`] with its two arguments.
pub const CREDENTIAL_PROCESS_COMMAND: &str = "redeem";
const TOKENS: &str = "tokens.json";
const PROFILES: &str = "profiles";

/// Each account has a token of its own, so one account's provider cannot ask for another's keys.
type Clients = Arc<BTreeMap<AccountName, (Secret, AccountClient)>>;
/// By the digest of the token.
type Grants = watch::Sender<BTreeMap<Digest, Arc<AccountClient>>>;

/// One run's token. It gives nothing until [`Self::give`], and ends when this is dropped.
pub(crate) struct Grant {
    token: Token,
    grants: Grants,
}

#[derive(Debug)]
pub(crate) struct CredentialServer {
    url: String,
    clients: Clients,
    grants: Grants,
    folder: TempDir,
    _server: AbortOnDropHandle<io::Result<()>>,
}

#[derive(Serialize, Deserialize)]
struct Token {
    url: String,
    token: String,
}

impl CredentialServer {
    pub(crate) async fn open(
        aws: &Aws,
        accounts: &Accounts,
        settings: &Settings,
        data: &DataDir,
        ledger: Option<&Ledger>,
    ) -> Result<Self, Failure> {
        let client = |account| {
            (Secret::random(), AccountClient::new(aws, account, settings, ledger.cloned()))
        };
        let clients: Clients = Arc::new(
            accounts.iter().map(|(name, account)| (name.clone(), client(account))).collect(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/credentials", listener.local_addr()?);
        let grants = Grants::default();
        let router = Router::new()
            .route("/credentials/{account}", get(serve_account).with_state(clients.clone()))
            .route("/credentials/pooled/now", get(serve_pooled).with_state(clients.clone()))
            .route("/credentials", get(serve_grant).with_state(grants.clone()));
        let server =
            AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));

        let this = Self { url, clients, grants, folder: data.working_folder()?, _server: server };
        this.write_profiles()?;
        Ok(this)
    }

    pub(crate) fn client(&self, name: &AccountName) -> Option<&AccountClient> {
        self.clients.get(name).map(|(_, client)| client)
    }

    pub(crate) fn grant(&self) -> Grant {
        let token = Token { url: self.url.clone(), token: Secret::random().expose().to_owned() };
        Grant { token, grants: self.grants.clone() }
    }

    /// The same for all the accounts of a region, but for its token.
    pub(crate) fn pooled_environment(&self, name: &AccountName) -> Environment {
        let Some((secret, client)) = self.clients.get(name) else { return Environment::default() };
        Environment::default()
            .with("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/pooled/now", self.url))
            .with("AWS_REGION", &client.account.region)
            .with_exchangeable_token(Secret::new(format!("{}/{name}", secret.expose())))
    }

    /// What gives a provider the account's credentials and, with `profiles`, any other's by name.
    pub(crate) fn environment(&self, name: &AccountName, profiles: bool) -> Environment {
        let environment = self.token(name).as_ref().map(Token::environment).unwrap_or_default();
        match profiles {
            // With no profile named, the stack's own provider would take that of an account `default`.
            true => environment
                .with("AWS_CONFIG_FILE", self.folder.path().join(PROFILES).display())
                .with("AWS_PROFILE", name),
            false => environment,
        }
    }

    fn token(&self, name: &AccountName) -> Option<Token> {
        let (token, _) = self.clients.get(name)?;
        Some(Token { url: format!("{}/{name}", self.url), token: token.expose().to_owned() })
    }

    fn write_profiles(&self) -> io::Result<()> {
        let tokens: BTreeMap<_, _> =
            self.clients.keys().map(|name| (name, self.token(name))).collect();
        let path = self.folder.path().join(TOKENS);
        std::fs::write(&path, to_json(&tokens))?;

        // On Linux this stays the running program when an upgrade replaces its file.
        let running = Some(PathBuf::from(format!("/proc/{}/exe", std::process::id())))
            .filter(|it| it.exists());
        let [program, path] = [running.map_or_else(std::env::current_exe, Ok)?, path]
            .map(|path| format!("'{}'", path.display().to_string().replace('\'', r"'\''")));
        let profile = |name: &&AccountName| {
            format!(
                "[profile {name}]\ncredential_process = {program} {CREDENTIAL_PROCESS_COMMAND} {path} -- {name}\n"
            )
        };
        std::fs::write(
            self.folder.path().join(PROFILES),
            tokens.keys().map(profile).collect::<String>(),
        )
    }
}

impl Token {
    fn environment(&self) -> Environment {
        Environment::default()
            .with("AWS_CONTAINER_CREDENTIALS_FULL_URI", &self.url)
            .with("AWS_CONTAINER_AUTHORIZATION_TOKEN", &self.token)
    }
}

impl Grant {
    pub(crate) fn environment(&self) -> Environment {
        self.token.environment()
    }

    /// Has the token give this client's credentials from now on.
    pub(crate) fn give(&self, client: AccountClient) {
        self.grants.send_modify(|all| _ = all.insert(Digest::of(&self.token.token), client.into()));
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.grants.send_modify(|all| _ = all.remove(&Digest::of(&self.token.token)));
    }
}

/// Fetches an account's credentials from the process that wrote `tokens`, as the JSON that a
/// `credential_process` prints.
pub async fn credential_process(tokens: &Path, account: &AccountName) -> io::Result<Secret> {
    let mut tokens: BTreeMap<AccountName, Token> = serde_json::from_slice(&std::fs::read(tokens)?)?;
    let Token { url, token } = tokens.remove(account).ok_or(io::ErrorKind::NotFound)?;
    let fetched = async {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        client
            .get(url)
            .header(header::AUTHORIZATION, token)
            .send()
            .await?
            .error_for_status()?
            .bytes()
            .await
    };
    let mut credentials: Value = serde_json::from_slice(&fetched.await.map_err(io::Error::other)?)?;
    credentials["SessionToken"] = credentials["Token"].take();
    credentials["Version"] = 1.into();
    Ok(Secret::new(credentials.to_string()))
}

type Answer = Result<Json<Value>, (StatusCode, Json<Value>)>;

async fn serve_account(
    State(clients): State<Clients>,
    Segment(account): Segment<AccountName>,
    headers: HeaderMap,
) -> Answer {
    let found = clients.get(&account).filter(|(token, _)| token.matches(offered(&headers)));
    serve(found.map(|(_, client)| client)).await
}

/// The token names the account.
async fn serve_pooled(State(clients): State<Clients>, headers: HeaderMap) -> Answer {
    let found = offered(&headers).split_once('/').and_then(|(secret, account)| {
        clients.get(&account.parse::<AccountName>().ok()?).filter(|(own, _)| own.matches(secret))
    });
    let mut answer = serve(found.map(|(_, client)| client)).await?;
    answer["Expiration"] = json!(crate::clock::now().0);
    Ok(answer)
}

async fn serve_grant(State(grants): State<Grants>, headers: HeaderMap) -> Answer {
    let client = grants.borrow().get(&Digest::of(offered(&headers))).cloned();
    serve(client.as_deref()).await
}

fn offered(headers: &HeaderMap) -> &str {
    headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn serve(client: Option<&AccountClient>) -> Answer {
    let refuse = |status, code: &str, message: &str| {
        (status, Json(json!({"code": code, "message": message})))
    };
    let client = client.ok_or_else(|| {
        refuse(
            StatusCode::FORBIDDEN,
            "forbidden",
            "the token is not for these credentials, or its run has ended",
        )
    })?;
    let (credentials, expiry) = client.credentials().await.map_err(|failure| {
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
