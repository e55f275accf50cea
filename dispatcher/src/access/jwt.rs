//! Verifying a token with the keys that its issuer publishes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tfleet_http::{Server, is_loopback};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a key that its issuer has withdrawn is still accepted.
const KEYS_KEPT: Duration = Duration::from_mins(10);
/// Anyone can send a token with an unknown key, so that has the issuer asked only this often.
const ASK_AGAIN: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Error {
    #[error("the identity provider cannot be used: {0}")]
    Provider(String),
    #[error("the sign-in is refused: {0}")]
    Refused(String),
}

/// The keys of the issuers whose tokens come with every request.
#[derive(Debug, Default)]
pub(crate) struct KeyCache(Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Cached>>>>);

#[derive(Debug, Default)]
struct Cached {
    keys: Option<(Instant, Value)>,
    /// When the issuer was last asked, and with what outcome.
    asked: Option<(Instant, Result<(), Error>)>,
}

impl KeyCache {
    /// The claims of a token that `issuer` has signed. The caller has to check the audience.
    pub(super) async fn verify(&self, token: &str, issuer: &str) -> Result<Value, Error> {
        let cached = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.entry(issuer.to_owned()).or_default().clone()
        };
        let mut cached = cached.lock().await;
        cached.keys.take_if(|(at, _)| at.elapsed() > KEYS_KEPT);
        let has_key = cached.keys.as_ref().is_some_and(|(_, keys)| key_for(token, keys).is_some());
        if !has_key && cached.asked.as_ref().is_none_or(|(at, _)| at.elapsed() > ASK_AGAIN) {
            let fetched = keys_of(issuer).await.map(|it| cached.keys = Some((Instant::now(), it)));
            cached.asked = Some((Instant::now(), fetched));
        }
        match (&cached.keys, &cached.asked) {
            (_, Some((_, Err(error)))) if !has_key => Err(error.clone()),
            (keys, _) => {
                let keys = keys.as_ref().map_or(&Value::Null, |(_, keys)| keys);
                verify(token, keys, &[issuer, &format!("{issuer}/")], None)
            }
        }
    }
}

async fn keys_of(issuer: &str) -> Result<Value, Error> {
    let found: Value = discover(issuer).await?;
    fetch(request(Method::GET, found["jwks_uri"].as_str().unwrap_or_default())?).await
}

pub(super) async fn discover<T: DeserializeOwned>(issuer: &str) -> Result<T, Error> {
    fetch(request(Method::GET, &format!("{issuer}/.well-known/openid-configuration"))?).await
}

/// The issuer that a token names. Nothing has been verified yet.
pub(super) fn claimed_issuer(token: &str) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    Some(claims["iss"].as_str()?.trim_end_matches('/').to_owned())
}

pub(super) fn is_safe_issuer(issuer: &str) -> bool {
    let is_safe = |url: Url| url.scheme() == "https" || url.host_str().is_some_and(is_loopback);
    issuer.parse().is_ok_and(is_safe)
}

pub(super) fn verify(
    token: &str,
    keys: &Value,
    issuers: &[&str],
    audience: Option<&str>,
) -> Result<Value, Error> {
    let refuse = |why: jsonwebtoken::errors::Error| {
        Error::Refused(format!("the ID token is not valid ({why})"))
    };
    let mut rules = Validation::new(jsonwebtoken::decode_header(token).map_err(refuse)?.alg);
    match audience {
        Some(audience) => rules.set_audience(&[audience]),
        None => rules.validate_aud = false,
    }
    rules.set_issuer(issuers);
    rules.set_required_spec_claims(&["aud", "exp", "iss", "sub"]);
    rules.validate_nbf = true;
    let key = key_for(token, keys)
        .ok_or_else(|| Error::Refused("the provider lists no key for its ID token".into()))?;
    Ok(jsonwebtoken::decode(token, &key, &rules).map_err(refuse)?.claims)
}

/// Skips keys of types that the JWT library does not support.
fn key_for(token: &str, keys: &Value) -> Option<DecodingKey> {
    let id = jsonwebtoken::decode_header(token).ok()?.kid;
    let keys = keys["keys"].as_array()?.iter().filter_map(|key| Jwk::deserialize(key).ok());
    keys.filter(|key| id.is_none() || key.common.key_id == id)
        .filter_map(|key| DecodingKey::from_jwk(&key).ok())
        .find(|key| key.family() != AlgorithmFamily::Hmac)
}

pub(super) fn request(method: Method, url: &str) -> Result<RequestBuilder, Error> {
    let client = Server { url, ca_file: None, allow_http: false, timeout: TIMEOUT }.client();
    let unusable = |_| Error::Provider(format!("{url} is not an https:// address"));
    Ok(client.map_err(unusable)?.request(method, url))
}

pub(super) async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Error> {
    Ok(request.send().await?.error_for_status()?.json().await?)
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Provider(error.to_string())
    }
}
