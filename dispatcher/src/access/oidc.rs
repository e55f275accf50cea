//! Signing people in through an OpenID Connect provider: the code flow, with PKCE.
//!
//! The state of a sign-in attempt is signed and stored in the browser, so any dispatcher can
//! continue what another began.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tfleet_schemas::Secret;
use url::Url;

use super::claims::{ClaimRules, Person};
pub(crate) use super::jwt::Error;
use super::jwt::{self, fetch, is_safe_issuer, request};
use crate::settings::Http;

pub(crate) const CALLBACK: &str = "/auth/callback";
/// How long a user may take to sign in at the provider.
pub(crate) const ATTEMPT: Duration = Duration::from_mins(10);

/// The `[access.oidc]` table of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Oidc {
    issuer: String,
    client_id: String,
    client_secret: Secret,
    #[serde(default = "Oidc::scopes")]
    scopes: Vec<String>,
    #[serde(default = "Oidc::name_claim")]
    name_claim: String,
    #[serde(default = "Oidc::groups_claim")]
    groups_claim: String,
    /// The Google Workspace domains whose people may sign in. Any, if empty.
    #[serde(default)]
    hosted_domains: Vec<String>,
    /// For a provider that controls every address itself, and sends no `email_verified`.
    #[serde(default)]
    trust_email: bool,
    #[serde(default = "Oidc::session", with = "humantime_serde")]
    pub(crate) session: Duration,
}

/// A sign-in that has begun.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) state: String,
    nonce: String,
    verifier: String,
    /// The page to come back to.
    pub(crate) next: String,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
}

impl Oidc {
    fn scopes() -> Vec<String> {
        ["openid", "email", "profile"].map(str::to_owned).into()
    }

    fn name_claim() -> String {
        "email".to_owned()
    }

    fn groups_claim() -> String {
        "groups".to_owned()
    }

    fn session() -> Duration {
        Duration::from_hours(8)
    }

    pub(super) fn check(&self, http: &Http) -> Result<(), String> {
        if !is_safe_issuer(&self.issuer) {
            Err("access.oidc.issuer must be an https:// address".into())
        } else if self.client_secret.expose().len() < 16 {
            Err("access.oidc.client_secret must have 16 characters or more, since it signs sessions".into())
        } else if http.public_url.is_none() {
            Err("[access.oidc] needs http.public_url, to which the provider sends people back"
                .into())
        } else {
            Ok(())
        }
    }

    /// Starts a sign-in. Returns the provider's URL, to which the browser is redirected.
    pub(crate) async fn begin(
        &self,
        public_url: &str,
        next: String,
    ) -> Result<(Url, Attempt), Error> {
        let random = || Secret::random().expose().to_owned();
        let attempt =
            Attempt { state: random(), nonce: random(), verifier: random() + &random(), next };
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&attempt.verifier));
        let query = [
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", &format!("{public_url}{CALLBACK}")),
            ("scope", &self.scopes.join(" ")),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let endpoint = self.discover().await?.authorization_endpoint;
        let url = Url::parse_with_params(&endpoint, query);
        Ok((
            url.map_err(|why| Error::Provider(format!("its authorization_endpoint: {why}")))?,
            attempt,
        ))
    }

    pub(crate) async fn finish(
        &self,
        public_url: &str,
        attempt: &Attempt,
        code: &str,
    ) -> Result<Person, Error> {
        let provider = self.discover().await?;
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &format!("{public_url}{CALLBACK}")),
            ("code_verifier", &attempt.verifier),
        ];
        let [id, secret] = [&self.client_id, self.client_secret.expose()]
            .map(|text| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());
        let tokens: Value = fetch(
            request(Method::POST, &provider.token_endpoint)?
                .basic_auth(id, Some(secret))
                .form(&form),
        )
        .await?;
        let keys: Value = fetch(request(Method::GET, &provider.jwks_uri)?).await?;

        let text = |name| tokens[name].as_str().unwrap_or_default();
        let mut claims =
            jwt::verify(text("id_token"), &keys, &[&provider.issuer], Some(&self.client_id))?;
        if claims["nonce"] != *attempt.nonce
            || claims["azp"].as_str().is_some_and(|it| it != self.client_id)
        {
            return Err(Error::Refused("the ID token is for another sign-in".into()));
        }
        let Self { name_claim, groups_claim, hosted_domains, trust_email, .. } = self;
        let rules =
            ClaimRules { name_claim, groups_claim, hosted_domains, trust_email: *trust_email };
        // Okta, for one, leaves the groups out of an ID token that comes with an access token.
        if let Some(endpoint) = provider.userinfo_endpoint.filter(|_| rules.lacks_some(&claims)) {
            let more =
                fetch(request(Method::GET, &endpoint)?.bearer_auth(text("access_token"))).await?;
            ClaimRules::add_user_info(&mut claims, more).map_err(Error::Refused)?;
        }
        rules.person(&claims).map_err(Error::Refused)
    }

    /// Signs a value. The signature is valid for `life`, and only for `purpose`.
    pub(crate) fn sign(&self, purpose: &str, value: &impl Serialize, life: Duration) -> String {
        let expires = jsonwebtoken::get_current_timestamp().saturating_add(life.as_secs());
        let claims = json!({"aud": purpose, "exp": expires, "value": value});
        EncodingKey::from_secret(&self.key())
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key))
            .expect("HS256 signs any JSON with a key of 32 bytes")
    }

    pub(crate) fn verify_signed<T: DeserializeOwned>(
        &self,
        purpose: &str,
        signed: &str,
    ) -> Option<T> {
        let mut rules = Validation::new(Algorithm::HS256);
        rules.set_audience(&[purpose]);
        rules.set_required_spec_claims(&["aud", "exp"]);
        rules.leeway = 0;
        let key = DecodingKey::from_secret(&self.key()).ok()?;
        let mut claims = jsonwebtoken::decode::<Value>(signed, &key, &rules).ok()?.claims;
        serde_json::from_value(claims["value"].take()).ok()
    }

    /// The signing key. Changing the issuer, the client id or the secret ends every session.
    fn key(&self) -> [u8; 32] {
        let parts =
            json!(["tfleet sessions 1", self.issuer, self.client_id, self.client_secret.expose()]);
        Sha256::digest(parts.to_string()).into()
    }

    async fn discover(&self) -> Result<Discovery, Error> {
        let issuer = self.issuer.trim_end_matches('/');
        let found: Discovery = jwt::discover(issuer).await?;
        match found.issuer.trim_end_matches('/') == issuer {
            true => Ok(found),
            false => Err(Error::Provider(format!(
                "its issuer is {:?}, not access.oidc.issuer",
                found.issuer
            ))),
        }
    }
}
