//! Reading values from Vault and Consul.
//!
//! No error here quotes an answer, which may hold the value.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::PathBuf;
use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use tfleet_http::Server;
use tfleet_schemas::{AccountName, Reason, Secret, Store, StoredValue};
use tfleet_terraform::read_secret;
use tokio::sync::{Mutex, OnceCell};

use crate::error::Failure;

/// Consul's own limit is half of this.
const MAX_BYTES: usize = 1 << 20;
/// A standby Vault answers 307 during a change of leader, and 412 while it catches up.
const TRANSIENT: [StatusCode; 3] = [
    StatusCode::TEMPORARY_REDIRECT,
    StatusCode::PRECONDITION_FAILED,
    StatusCode::TOO_MANY_REQUESTS,
];

/// What one run has read, or failed to read, so that it asks for each path once.
#[derive(Default)]
pub(crate) struct SecretCache(Mutex<Answers>);

type Answers = BTreeMap<(Store, String), Result<Value, Failure>>;

/// The `[vault]` or the `[consul]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    pub url: Option<String>,
    token: Option<Secret>,
    /// Read anew for each value, so that an agent can renew it.
    pub token_file: Option<PathBuf>,
    namespace: Option<String>,
    pub ca_file: Option<PathBuf>,
    allow_http: bool,
    /// What resources may read. `{account}` stands for the name of the resource's account.
    allowed_paths: Vec<String>,
    #[serde(with = "humantime_serde")]
    timeout: Duration,
    #[serde(skip)]
    client: OnceCell<reqwest::Client>,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            url: None,
            token: None,
            token_file: None,
            namespace: None,
            ca_file: None,
            allow_http: false,
            allowed_paths: Vec::new(),
            timeout: Duration::from_secs(10),
            client: OnceCell::new(),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Stores {
    pub vault: StoreSettings,
    pub consul: StoreSettings,
}

impl Stores {
    /// Whether a resource of `account` may have that value.
    pub(crate) fn allows(&self, value: &StoredValue, account: &AccountName) -> bool {
        let mut allowed = self.of(value.store).allowed_paths.iter();
        allowed.any(|prefix| value.path.is_under(&prefix.replace("{account}", account.as_str())))
    }

    pub(crate) async fn read(
        &self,
        value: &StoredValue,
        cache: &SecretCache,
    ) -> Result<Value, Failure> {
        let StoredValue { store, path, key, .. } = value;
        let bad =
            |why: String| Failure::permanent(Reason::BadValue, format!("{store} {path} {why}"));
        let whole = match cache.0.lock().await.entry((*store, path.to_string())) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => slot.insert(self.fetch(value).await).clone(),
        };
        let (key, whole) = match (key, whole?) {
            (None, whole) => return Ok(whole),
            (Some(key), Value::String(text)) => (
                key,
                serde_json::from_str(&text)
                    .map_err(|_| bad("is not JSON, so it has no keys".into()))?,
            ),
            (Some(key), whole) => (key, whole),
        };
        whole.get(key).cloned().ok_or_else(|| {
            let known: Vec<_> = whole.as_object().into_iter().flatten().map(|it| &**it.0).collect();
            bad(format!("has no key {key:?}; it has: {}", known.join(", ")))
        })
    }

    async fn fetch(&self, value: &StoredValue) -> Result<Value, Failure> {
        match value.store {
            Store::Vault => self.read_vault(value).await,
            Store::Consul => {
                let text = self.get(value, &format!("kv/{}?raw", value.path)).await?;
                Ok(text.trim_start_matches('\u{feff}').into())
            }
        }
    }

    /// Asks which engine is mounted there, as Vault's own command line does.
    async fn read_vault(&self, value: &StoredValue) -> Result<Value, Failure> {
        let json = async |path: String| {
            let mut answer: Value =
                serde_json::from_str(&self.get(value, &path).await?).unwrap_or_default();
            Ok::<_, Failure>(answer.get_mut("data").map(Value::take).unwrap_or_default())
        };
        let path = value.path.as_str();
        let mount = json(format!("sys/internal/ui/mounts/{path}")).await?;
        let inner = mount["path"].as_str().and_then(|at| Some((at, path.strip_prefix(at)?)));
        // Another engine may make something each time that it is read.
        let secret = match inner.filter(|_| mount["type"] == "kv" || mount["type"] == "generic") {
            Some((at, rest)) if mount["options"]["version"] == "2" => {
                json(format!("{at}data/{rest}")).await?["data"].clone()
            }
            Some(_) => json(path.to_owned()).await?,
            None => Value::Null,
        };
        Some(secret).filter(Value::is_object).ok_or_else(|| {
            Failure::permanent(
                Reason::NotFound,
                format!("vault {path} is no secret of a KV engine"),
            )
        })
    }

    async fn get(
        &self,
        StoredValue { store, path, .. }: &StoredValue,
        route: &str,
    ) -> Result<String, Failure> {
        let settings = self.of(*store);
        let failed = |reason, why: &str| Failure {
            transient: reason == Reason::StoreUnavailable,
            ..Failure::permanent(reason, format!("cannot read {store} {path}: {why}"))
        };
        let url = settings.url.as_deref();
        let url =
            url.ok_or_else(|| failed(Reason::NotFound, &format!("{store}.url is not set")))?;
        let client = settings
            .client(url)
            .await
            .map_err(|why| failed(Reason::BadCredentials, &format!("{store}.{why}")))?;
        let mut request = client.get(format!("{}/v1/{route}", url.trim_end_matches('/')));
        let kept = settings.token_file.as_deref().map(read_secret).transpose()?;
        let token = kept.as_deref().or(settings.token.as_ref().map(Secret::expose));
        for (header, text) in [("token", token), ("namespace", settings.namespace.as_deref())] {
            if let Some(text) = text {
                request = request.header(format!("x-{store}-{header}"), text);
            }
        }

        let unreachable =
            |_| failed(Reason::StoreUnavailable, &format!("no answer: check {store}.url"));
        let mut response = request.send().await.map_err(unreachable)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Err(failed(Reason::NotFound, "it does not exist")),
            status if status.is_server_error() || TRANSIENT.contains(&status) => {
                return Err(failed(Reason::StoreUnavailable, &format!("it answered {status}")));
            }
            status => {
                let why = format!("it answered {status}: check the path, the token and its policy");
                return Err(failed(Reason::BadCredentials, &why));
            }
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend(chunk);
            if body.len() > MAX_BYTES {
                return Err(failed(Reason::BadValue, &format!("it has over {MAX_BYTES} bytes")));
            }
        }
        String::from_utf8(body).map_err(|_| failed(Reason::BadValue, "it is not text"))
    }

    fn of(&self, store: Store) -> &StoreSettings {
        if store == Store::Vault { &self.vault } else { &self.consul }
    }
}

impl StoreSettings {
    /// With no token, the address is an agent that adds the worker's own.
    pub fn has_token(&self) -> bool {
        self.token.is_some() || self.token_file.is_some()
    }

    async fn client(&self, url: &str) -> Result<&reqwest::Client, tfleet_http::Error> {
        let allow_http = self.allow_http || !self.has_token();
        let server =
            Server { url, ca_file: self.ca_file.as_deref(), allow_http, timeout: self.timeout };
        self.client.get_or_try_init(async || server.client()).await
    }
}
