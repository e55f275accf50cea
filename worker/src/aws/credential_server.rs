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
//! The address stays for the life of the process, and an account's token for as long as its settings.
//! So a change to the accounts costs the others neither their providers nor their sessions.
//!
//! An environment can name only one such address. The provider of a stack's second account has an
//! AWS profile instead, whose `credential_process` is this program, asking on its behalf.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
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

/// By the digest of the token.
type Grants = watch::Sender<BTreeMap<Digest, Arc<AccountClient>>>;

/// A token. It gives nothing until [`Self::give`], and ends when this is dropped.
pub(crate) struct Grant {
    token: Token,
    grants: Grants,
}

/// Serves one list of accounts, until it is dropped.
pub(crate) struct CredentialServer {
    listener: Arc<Listener>,
    accounts: BTreeMap<AccountName, Arc<Served>>,
    folder: Arc<TempDir>,
}

struct Listener {
    url: String,
    grants: Grants,
    _task: AbortOnDropHandle<io::Result<()>>,
}

/// Each account has a token of its own, so one account's provider cannot ask for another's keys.
struct Served {
    grant: Grant,
    client: Arc<AccountClient>,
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
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/credentials", socket.local_addr()?);
        let grants = Grants::default();
        let router = Router::new()
            .route("/credentials", get(serve))
            .route("/credentials/pooled", get(serve_pooled))
            .layer(map_response(closing))
            .with_state(grants.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(axum::serve(socket, router).into_future()));
        let empty = Self {
            listener: Arc::new(Listener { url, grants, _task: task }),
            accounts: BTreeMap::new(),
            folder: Arc::new(data.working_folder()?),
        };
        empty.with_accounts(aws, accounts, settings, data, ledger)
    }

    /// A server at the same address. An account that has not changed keeps its token and its client.
    pub(crate) fn with_accounts(
        &self,
        aws: &Aws,
        accounts: &Accounts,
        settings: &Settings,
        data: &DataDir,
        ledger: Option<&Ledger>,
    ) -> Result<Self, Failure> {
        let (mut all, mut kept) = (BTreeMap::new(), 0);
        for (name, account) in accounts {
            let same = self.accounts.get(name).filter(|it| it.client.is_for(account, settings));
            kept += usize::from(same.is_some());
            let served = same.cloned().unwrap_or_else(|| {
                let client = Arc::new(AccountClient::new(aws, account, settings, ledger.cloned()));
                let grant = self.grant();
                grant.give(Arc::clone(&client));
                Arc::new(Served { grant, client })
            });
            all.insert(name.clone(), served);
        }
        // A running provider goes back to its profile, so a folder's profiles are only ever added to.
        let folder = match kept == self.accounts.len() {
            true => self.folder.clone(),
            false => Arc::new(data.working_folder()?),
        };
        let next = Self { listener: self.listener.clone(), accounts: all, folder };
        next.write_profiles()?;
        Ok(next)
    }

    pub(crate) fn client(&self, name: &AccountName) -> Option<&AccountClient> {
        self.accounts.get(name).map(|it| &*it.client)
    }

    pub(crate) fn grant(&self) -> Grant {
        let Listener { url, grants, .. } = &*self.listener;
        let token = Token { url: url.clone(), token: Secret::random().expose().to_owned() };
        Grant { token, grants: grants.clone() }
    }

    /// The same for all the accounts of a region, but for its token.
    pub(crate) fn pooled_environment(&self, name: &AccountName) -> Environment {
        let Some(served) = self.accounts.get(name) else { return Environment::default() };
        let Token { url, token } = &served.grant.token;
        Environment::default()
            .with("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{url}/pooled"))
            .with("AWS_REGION", &served.client.account.region)
            .with_exchangeable_token(Secret::new(token.clone()))
    }

    /// What gives a provider the account's credentials and, with `profiles`, any other's by name.
    pub(crate) fn environment(&self, name: &AccountName, profiles: bool) -> Environment {
        let environment =
            self.accounts.get(name).map(|it| it.grant.environment()).unwrap_or_default();
        match profiles {
            // With no profile named, the stack's own provider would take that of an account `default`.
            true => environment
                .with("AWS_CONFIG_FILE", self.folder.path().join(PROFILES).display())
                .with("AWS_PROFILE", name),
            false => environment,
        }
    }

    fn write_profiles(&self) -> io::Result<()> {
        let tokens: BTreeMap<_, _> =
            self.accounts.iter().map(|(name, it)| (name, &it.grant.token)).collect();
        let path = self.folder.path().join(TOKENS);
        replace_file(&path, &to_json(&tokens))?;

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
        let profiles: String = tokens.keys().map(profile).collect();
        replace_file(&self.folder.path().join(PROFILES), &profiles)
    }
}

impl fmt::Debug for CredentialServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CredentialServer").field(&self.listener.url).finish()
    }
}

/// A provider may be reading the file.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_extension("draft");
    std::fs::write(&draft, text)?;
    std::fs::rename(draft, path)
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
    pub(crate) fn give(&self, client: impl Into<Arc<AccountClient>>) {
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

/// A provider makes a new client for each account, and would leave each one's connection open.
async fn closing(response: Response) -> impl IntoResponse {
    ([(header::CONNECTION, "close")], response)
}

async fn serve_pooled(grants: State<Grants>, headers: HeaderMap) -> Answer {
    let mut answer = serve(grants, headers).await?;
    answer["Expiration"] = json!(crate::clock::now().0);
    Ok(answer)
}

fn offered(headers: &HeaderMap) -> &str {
    headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn serve(State(grants): State<Grants>, headers: HeaderMap) -> Answer {
    let client = grants.borrow().get(&Digest::of(offered(&headers))).cloned();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_change_to_the_accounts_replaces_only_the_tokens_of_those_that_have_changed() {
        let root = TempDir::new().unwrap();
        let data = DataDir::open(root.path()).unwrap();
        let (aws, settings) = (Aws::unconfigured(), Settings::default());
        let mut accounts = tfleet_testing::accounts(&["dev", "prod"]);
        let [dev, prod] = ["dev", "prod"].map(|it| it.parse::<AccountName>().unwrap());
        let first = CredentialServer::open(&aws, &accounts, &settings, &data, None).await.unwrap();
        let next = |from: &CredentialServer, accounts: &Accounts| {
            from.with_accounts(&aws, accounts, &settings, &data, None).unwrap()
        };

        accounts.insert("lab".parse().unwrap(), accounts[&dev].clone());
        let added = next(&first, &accounts);
        assert_eq!(added.folder.path(), first.folder.path());

        accounts.get_mut(&dev).unwrap().external_id = Some("other".to_owned());
        let changed = next(&added, &accounts);
        assert_eq!(changed.listener.url, first.listener.url);
        assert_ne!(changed.folder.path(), first.folder.path());
        assert!(Arc::ptr_eq(&changed.accounts[&prod], &first.accounts[&prod]));

        // Runs that began earlier keep the old token until they end.
        let old = Digest::of(&first.accounts[&dev].grant.token.token);
        let is_served = || changed.listener.grants.borrow().contains_key(&old);
        assert!(is_served());
        drop((first, added));
        assert!(!is_served());
    }
}
