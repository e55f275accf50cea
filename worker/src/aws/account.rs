//! One account's clients. Its credentials are assumed, checked against its id, and renewed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_sts::operation::get_caller_identity::GetCallerIdentityOutput;
use aws_sdk_sts::types::Tag;
use serde_json::json;
use tfleet_ledger::Ledger;
use tfleet_schemas::{Account, AccountId, Reason, Region, RoleArn, RunId, StoredValue};
use tokio::sync::{Mutex, OnceCell};

use super::environment::Aws;
use super::rate_limit::RateLimiter;
use super::sdk::{Service, WriteAccess, failure_as};
use super::zone_listing::ZoneListing;
use crate::error::Failure;
use crate::guard::Permitted;
use crate::mode::RunMode;
use crate::secret_stores::Stores;
use crate::settings::Settings;

/// How long credentials with no expiry are used before the chain is asked again.
const UNDATED_LIFE: Duration = Duration::from_hours(1);
const SHORTEST_SESSION: Duration = Duration::from_mins(15);
const LONGEST_SESSION: Duration = Duration::from_hours(12);
/// For a role that is assumed from another role's session.
const LONGEST_CHAINED_SESSION: Duration = Duration::from_hours(1);
const SESSION_NAME: &str = "tfleet";
/// AWS's SDKs ask again five minutes before credentials expire, and have to get new ones then.
const SDK_RENEWS_BEFORE: Duration = Duration::from_mins(6);

#[derive(Debug)]
pub(crate) struct AccountClient {
    aws: Aws,
    pub(crate) account: Account,
    pub(super) rate_limiter: RateLimiter,
    pub(super) zone_listing: Arc<ZoneListing>,
    stores: Arc<Stores>,
    session: Duration,
    renew_before: Duration,
    session_name: String,
    /// Narrows the role for the session.
    session_policy: Option<String>,
    cached: Mutex<Option<(Credentials, SystemTime)>>,
    own_arns: OnceCell<Vec<String>>,
}

impl Aws {
    /// Proves that the account's credentials can be had, and that they are that account's.
    pub async fn check(&self, account: &Account, settings: &Settings) -> Result<(), Failure> {
        AccountClient::new(self, account, settings, None).credentials().await.map(drop)
    }
}

impl AccountClient {
    pub(crate) fn new(
        aws: &Aws,
        account: &Account,
        settings: &Settings,
        ledger: Option<Ledger>,
    ) -> Self {
        let Settings { session, renew_before, .. } = *settings;
        Self {
            aws: aws.clone(),
            account: account.clone(),
            rate_limiter: RateLimiter::new(account, ledger),
            zone_listing: Arc::default(),
            stores: settings.stores.clone(),
            session,
            renew_before: renew_before.min(session / 2),
            session_name: SESSION_NAME.to_owned(),
            session_policy: None,
            cached: Mutex::default(),
            own_arns: OnceCell::new(),
        }
    }

    /// Whether a new client for these would be the same. Of `settings`, only the stores are reloaded.
    pub(super) fn is_for(&self, account: &Account, settings: &Settings) -> bool {
        self.account == *account
            && (account.credentials_from.is_none() || Arc::ptr_eq(&self.stores, &settings.stores))
    }

    /// A client for one run of a module's code. Its sessions of `role` are named after the run, are as
    /// short as STS allows, and can assume further roles only in `accounts`.
    pub(crate) fn for_module(
        &self,
        run: &RunId,
        role: Option<&RoleArn>,
        accounts: &BTreeSet<AccountId>,
    ) -> Self {
        let partition = self.account.region.partition();
        let roles =
            Vec::from_iter(accounts.iter().map(|id| format!("arn:{partition}:iam::{id}:role/*")));
        let policy = json!({"Version": "2012-10-17", "Statement": [
            {"Effect": "Allow", "Action": "*", "Resource": "*"},
            {"Effect": "Deny", "Action": "sts:AssumeRole", "NotResource": roles},
        ]});
        let mut account = self.account.clone();
        account.assume_role = role.cloned();
        Self {
            aws: self.aws.clone(),
            rate_limiter: RateLimiter::new(&account, None),
            zone_listing: Arc::default(),
            account,
            stores: self.stores.clone(),
            session: self.session.min(SHORTEST_SESSION),
            renew_before: self.renew_before.min(SDK_RENEWS_BEFORE),
            session_name: format!("{SESSION_NAME}-{run}"),
            session_policy: Some(policy.to_string()),
            cached: Mutex::default(),
            own_arns: OnceCell::new(),
        }
    }

    /// Credentials that are known to be this account's, and when they expire.
    pub(crate) async fn credentials(&self) -> Result<(Credentials, SystemTime), Failure> {
        let mut cached = self.cached.lock().await;
        let now = SystemTime::now();
        if let Some(fresh) = cached.as_ref().filter(|(_, expiry)| now + self.renew_before < *expiry)
        {
            return Ok(fresh.clone());
        }
        match Box::pin(self.fetch()).await {
            Ok(credentials) => {
                let expiry = credentials.expiry().unwrap_or(now + UNDATED_LIFE);
                Ok(cached.insert((credentials, expiry)).clone())
            }
            // Renewing early leaves time to ride out a bad moment at STS.
            Err(failure) => cached
                .clone()
                .filter(|(_, expiry)| failure.transient && now < *expiry)
                .ok_or(failure),
        }
    }

    pub(crate) fn rate_limit(&self) -> tfleet_terraform::RateLimit {
        self.rate_limiter.rate_limit()
    }

    pub(crate) fn endpoint(&self) -> Option<&str> {
        self.aws.0.endpoint_url()
    }

    pub(super) fn uses_fips(&self) -> bool {
        self.aws.0.use_fips().unwrap_or_default()
    }

    /// Who tfleet is before it assumes any role: for this account, and for those with no
    /// `credentials_from`.
    pub(crate) async fn own_arns(&self) -> Result<&[String], Failure> {
        let ask = async || {
            let mut all = Vec::from_iter(self.identify(self.source().await?).await?.arn);
            if self.account.credentials_from.is_some() {
                match async { self.identify(self.own().await?).await }.await {
                    Err(failure) if failure.transient => return Err(failure),
                    own => all.extend(own.ok().and_then(|it| it.arn)),
                }
            }
            Ok(all)
        };
        self.own_arns.get_or_try_init(ask).await.map(Vec::as_slice)
    }

    /// A client that refuses every call but a read.
    pub(crate) async fn reader<S: Service>(&self, region: Option<&Region>) -> Result<S, Failure> {
        self.client(region, WriteAccess(None)).await
    }

    /// A client for permitted changes. It starts none once the run's lease has lapsed.
    pub(crate) async fn writer<S: Service>(
        &self,
        region: Option<&Region>,
        _: &Permitted,
        mode: RunMode<'_>,
    ) -> Result<S, Failure> {
        self.client(region, WriteAccess(Some(mode.lease_check()))).await
    }

    async fn client<S: Service>(
        &self,
        region: Option<&Region>,
        access: WriteAccess,
    ) -> Result<S, Failure> {
        let config = self.signed_by(self.credentials().await?.0).into_builder();
        let region = aws_config::Region::new(region.unwrap_or(&self.account.region).to_string());
        Ok(S::client(&config.region(region).build(), access))
    }

    async fn fetch(&self) -> Result<Credentials, Failure> {
        let mut credentials = self.source().await?;
        if let Some(role) = &self.account.assume_role {
            credentials = self.assume(role, credentials).await?;
        }
        match self.identify(credentials.clone()).await?.account().unwrap_or("unknown") {
            found if found == self.account.id.as_str() => Ok(credentials),
            found => Err(Failure::permanent(
                Reason::WrongAccount,
                format!(
                    "the credentials are those of account {found}, not {}: correct the account's id or assume_role",
                    self.account.id
                ),
            )),
        }
    }

    async fn source(&self) -> Result<Credentials, Failure> {
        match &self.account.credentials_from {
            Some(place) => self.stored(place).await,
            None => self.own().await,
        }
    }

    async fn identify(&self, credentials: Credentials) -> Result<GetCallerIdentityOutput, Failure> {
        let caller = self.sts(credentials).get_caller_identity().send().await;
        caller
            .map_err(|error| failure_as("identify the credentials", Reason::BadCredentials, &error))
    }

    /// STS answers in an opt-in region only if both accounts have it. Every account has us-east-1,
    /// whose sessions hold in all regions.
    fn sts(&self, credentials: Credentials) -> aws_sdk_sts::Client {
        let own = &self.account.region;
        let region = if own.is_opt_in() { "us-east-1".to_owned() } else { own.to_string() };
        let config = self.signed_by(credentials).into_builder();
        aws_sdk_sts::Client::new(&config.region(aws_config::Region::new(region)).build())
    }

    async fn stored(&self, place: &StoredValue) -> Result<Credentials, Failure> {
        let keys = match self.stores.read(place, &Default::default()).await? {
            serde_json::Value::String(text) => serde_json::from_str(&text).unwrap_or_default(),
            keys => keys,
        };
        let key = |name: &str| {
            let found = keys.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            Some(found?.1.as_str()?.trim().to_owned())
        };
        let Some((id, secret)) = key("aws_access_key_id").zip(key("aws_secret_access_key")) else {
            let why = format!(
                "{} {} lacks aws_access_key_id or aws_secret_access_key",
                place.store, place.path
            );
            return Err(Failure::permanent(Reason::BadCredentials, why));
        };
        Ok(Credentials::new(id, secret, key("aws_session_token"), None, "tfleet"))
    }

    async fn own(&self) -> Result<Credentials, Failure> {
        let missing = || {
            Failure::permanent(
                Reason::BadCredentials,
                "no AWS credentials were found: set AWS_PROFILE or AWS_ACCESS_KEY_ID, or give this machine a role",
            )
        };
        let chain = self.aws.0.credentials_provider().ok_or_else(missing)?;
        chain.provide_credentials().await.map_err(|error| {
            use aws_credential_types::provider::error::CredentialsError::{
                ProviderError, ProviderTimedOut,
            };
            Failure {
                transient: matches!(error, ProviderError(_) | ProviderTimedOut(_)),
                ..missing()
            }
        })
    }

    async fn assume(&self, role: &RoleArn, own: Credentials) -> Result<Credentials, Failure> {
        let doing = format!("assume {role}");
        let Account { external_id, source_identity, session_tags, .. } = &self.account;
        let longest = own.session_token().map_or(LONGEST_SESSION, |_| LONGEST_CHAINED_SESSION);
        let tag = |(key, value)| Tag::builder().key(key).value(value).build().ok();
        let tags = Vec::from_iter(session_tags.iter().filter_map(tag));
        let asked_at = SystemTime::now();
        let assumed = self
            .sts(own)
            .assume_role()
            .role_arn(role.as_str())
            .role_session_name(&self.session_name)
            .set_external_id(external_id.clone())
            .set_source_identity(source_identity.clone())
            .set_tags((!tags.is_empty()).then_some(tags))
            .set_policy(self.session_policy.clone())
            .duration_seconds(
                self.session
                    .clamp(SHORTEST_SESSION, longest)
                    .as_secs()
                    .try_into()
                    .unwrap_or(i32::MAX),
            )
            .send()
            .await
            .map_err(|error| failure_as(&doing, Reason::BadCredentials, &error))?;
        let empty = || {
            Failure::transient(
                Reason::AwsUnavailable,
                format!("AWS gave no credentials to {doing}"),
            )
        };
        let session = assumed.credentials.ok_or_else(empty)?;
        // A session that is to be shorter than STS allows is given up early.
        let early = (self.session < SHORTEST_SESSION).then(|| asked_at + self.session);
        let expiry = SystemTime::try_from(session.expiration).into_iter().chain(early).min();
        let token = Some(session.session_token);
        Ok(Credentials::new(
            session.access_key_id,
            session.secret_access_key,
            token,
            expiry,
            "tfleet",
        ))
    }

    fn signed_by(&self, credentials: Credentials) -> SdkConfig {
        let builder = self
            .aws
            .0
            .to_builder()
            .region(aws_config::Region::new(self.account.region.to_string()));
        // A cache that all accounts' clients share could give one account another's credentials.
        let builder = builder.identity_cache(aws_config::identity::IdentityCache::no_cache());
        builder.credentials_provider(SharedCredentialsProvider::new(credentials)).build()
    }
}
