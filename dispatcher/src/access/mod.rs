//! Authentication and authorization.
//!
//! A token, an OIDC provider, a forge, a proxy or RabbitMQ authenticates a name. Grants give roles
//! to names. A name and its grants make a [`Principal`], against which every event and request
//! is authorized.

mod authorize;
mod ci;
pub(crate) mod claims;
mod grant;
pub(crate) mod jwt;
pub(crate) mod oidc;
mod pattern;
mod principal;
mod sender;
mod sets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tfleet_schemas::{Moment, Secret};

use self::ci::{Job, Repository};
use self::grant::Subject;
pub(crate) use self::grant::{Right, RoleGrant};
use self::jwt::KeyCache;
use self::oidc::Oidc;
pub(crate) use self::principal::Via;
pub use self::principal::{Forbidden, Principal};
use self::sender::Identity;
pub(crate) use self::sender::Sender;
use crate::settings::Http;

const OWN_TOKEN_NAME: &str = "local";

/// The `[access]` table of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccessSettings {
    /// The configuration has the table, or has had it since the dispatcher started.
    #[serde(skip, default = "is_present")]
    pub(crate) is_present: bool,
    /// The hash of the dispatcher's own token, which counts if there is no other way to sign in.
    #[serde(skip)]
    own_token: Option<String>,
    /// Whoever sent a change may not approve it.
    four_eyes: bool,
    /// Anyone who can publish to `tfleet.events` may do anything, whatever the grants say.
    open_amqp: bool,
    tokens: BTreeMap<String, Token>,
    ci: BTreeMap<String, Repository>,
    pub(crate) oidc: Option<Oidc>,
    pub(crate) proxy: Option<Proxy>,
    grants: Vec<RoleGrant>,
}

/// One `[access.tokens.NAME]` table. A token is long and random, so a plain hash is enough.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    sha256: String,
    expires: Option<String>,
}

/// The `[access.proxy]` table: a proxy that signs people in, and names them in headers.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Proxy {
    from: Vec<Network>,
    #[serde(default = "Proxy::user_header")]
    pub(crate) user_header: String,
    /// There is no default, because a proxy forwards a client's own header unless it sets that
    /// header.
    pub(crate) groups_header: Option<String>,
    secret: Secret,
}

/// A network, or one address.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
struct Network(IpNet);

impl AccessSettings {
    /// Rejects settings that would lock users out, or let the wrong ones in.
    pub fn check(&self, http: &Http) -> Result<(), String> {
        let mut names = BTreeMap::new();
        for (name, token) in &self.tokens {
            token.check().map_err(|why| format!("access.tokens.{name}.{why}"))?;
            if let Some(first) = names.insert(token.sha256.to_ascii_lowercase(), name) {
                return Err(format!(
                    "access.tokens.{first} and access.tokens.{name} are the same token"
                ));
            }
        }
        for (name, repository) in &self.ci {
            repository.check().map_err(|why| format!("access.ci.{name}.{why}"))?;
        }
        for (index, grant) in self.grants.iter().enumerate() {
            grant.check().map_err(|why| format!("access.grants[{index}]: {why}"))?;
        }
        if self.proxy.as_ref().is_some_and(|proxy| proxy.secret.expose().is_empty()) {
            return Err("access.proxy.secret is empty".into());
        }
        self.oidc.as_ref().map_or(Ok(()), |oidc| oidc.check(http))
    }

    /// The tokens that a grant names and no table defines. That is no error, since a configuration
    /// that revokes a token must never be refused for it.
    pub fn undefined_tokens(&self) -> impl Iterator<Item = &String> {
        self.grants.iter().flat_map(|grant| &grant.to).filter_map(|subject| match subject {
            Subject::Token(name) if !self.tokens.contains_key(name) => Some(name),
            _ => None,
        })
    }

    /// Makes the holder of `token` an admin over HTTP.
    pub fn set_own_token(&mut self, token: &Secret) {
        self.own_token = Some(Token::hash(token.expose()));
    }

    /// Whether a publisher that can write to the ledger is an admin on AMQP too. With grants, the
    /// command line is judged like any publisher.
    pub fn takes_vouchers(&self) -> bool {
        self.grants.is_empty() && !self.open_amqp
    }

    /// Whether a publisher on AMQP needs no grant to put and delete.
    pub fn lets_anyone_publish(&self) -> bool {
        self.open_amqp || !self.is_present
    }

    pub fn authenticates_http(&self) -> bool {
        !(self.tokens.is_empty() && self.ci.is_empty())
            || self.oidc.is_some()
            || self.proxy.is_some()
    }

    /// A principal with every right, whose name is not verified.
    pub fn trusted(&self, name: &str) -> Principal {
        Principal::new(
            name,
            (Via::Open, Identity::Trusted),
            vec![RoleGrant::everything()],
            self.four_eyes,
        )
    }

    /// The publisher of a message with this `user_id`.
    pub(crate) fn publisher(&self, user: Option<&str>) -> Principal {
        let (name, identity) =
            (user.unwrap_or_default(), Identity::Publisher(user.map(str::to_owned)));
        match (self.open_amqp, self.is_present) {
            (true, _) => Principal { identity, ..self.trusted(name) },
            (_, false) => {
                Principal::new(name, (Via::Open, identity), vec![RoleGrant::publishing()], false)
            }
            _ => self.principal(
                name,
                (Via::Amqp, identity),
                |it| matches!(it, Subject::Amqp(own) if own == name),
            ),
        }
    }

    /// The holder of the token with this hash. Only hashes are compared, so the timing reveals
    /// nothing about any token.
    pub(crate) fn bearer(&self, hash: &str, now: Moment) -> Option<Principal> {
        if self.own_token.as_deref() == Some(hash) {
            return Some(self.trusted(OWN_TOKEN_NAME));
        }
        let is_it = |it: &Token| it.sha256.eq_ignore_ascii_case(hash) && it.is_current(now);
        let (name, _) = self.tokens.iter().find(|(_, it)| is_it(it))?;
        Some(self.holder(name))
    }

    fn holder(&self, token: &str) -> Principal {
        let is_meant = |it: &Subject| matches!(it, Subject::Token(own) if own == token);
        self.principal(token, (Via::Token, Identity::Token), is_meant)
    }

    /// An earlier caller with its present grants: none, if it could no longer sign in. A person's
    /// groups are those of that time.
    pub(crate) fn principal_of(&self, sender: &Sender, now: Moment) -> Principal {
        let Sender { name, identity, on_behalf_of } = sender.clone();
        let found = match &identity {
            Identity::Trusted => Some(self.trusted(&name)),
            Identity::Publisher(user) => Some(self.publisher(user.as_deref())),
            Identity::Token => {
                self.tokens.get(&name).filter(|it| it.is_current(now)).map(|_| self.holder(&name))
            }
            Identity::Person { groups, is_proxied: true } => {
                self.proxy.as_ref().map(|_| self.person(&name, groups, Via::Proxy))
            }
            Identity::Person { groups, is_proxied: false } => {
                self.oidc.as_ref().map(|_| self.person(&name, groups, Via::Oidc))
            }
            Identity::Job(job) => self.job((**job).clone()).ok(),
        };
        let found =
            found.unwrap_or_else(|| self.principal(&name, (Via::Token, identity), |_| false));
        let name = if found.via == Via::Open { name } else { found.name.clone() };
        Principal { name, on_behalf_of, ..found }
    }

    /// The CI job whose token this is, or `None` if no configured forge could have issued it.
    pub(crate) async fn ci_job(
        &self,
        token: &str,
        keys: &KeyCache,
    ) -> Result<Option<Principal>, jwt::Error> {
        let is_known = |issuer: &String| self.ci.values().any(|it| it.issuer() == issuer);
        let Some(issuer) = jwt::claimed_issuer(token).filter(is_known) else { return Ok(None) };
        self.job(Job::of(&keys.verify(token, &issuer).await?))
            .map(Some)
            .map_err(jwt::Error::Refused)
    }

    /// A repository that has several tables has the grants of all, and the name of the first.
    fn job(&self, job: Job) -> Result<Principal, String> {
        let names = Vec::from_iter(self.ci.iter().filter(|it| it.1.has(&job)).map(|it| it.0));
        let name = format!("ci:{}", names.first().ok_or_else(|| job.unknown())?);
        let is_meant = |it: &Subject| matches!(it, Subject::Ci(own) if names.contains(&own));
        let mut who = self.principal(&name, (Via::Ci, Identity::Job(job.clone().into())), is_meant);
        who.grants.retain(|grant| grant.job_limits().allow(&job));
        Ok(who)
    }

    pub(crate) fn person(&self, name: &str, groups: &[String], via: Via) -> Principal {
        let identity = Identity::Person { groups: groups.to_vec(), is_proxied: via == Via::Proxy };
        self.principal(name, (via, identity), |subject| match subject {
            Subject::User(pattern) => pattern.matches_any_case(name),
            Subject::Group(group) => groups.iter().any(|it| is_same_group(group, it)),
            Subject::Token(_) | Subject::Amqp(_) | Subject::Ci(_) => false,
        })
    }

    fn principal(
        &self,
        name: &str,
        via: (Via, Identity),
        is_meant: impl Fn(&Subject) -> bool,
    ) -> Principal {
        let grants = self.grants.iter().filter(|grant| grant.to.iter().any(&is_meant));
        Principal::new(name, via, grants.cloned().collect(), self.four_eyes)
    }
}

fn is_present() -> bool {
    true
}

/// Keycloak names a group by its path, as in `/sre`.
fn is_same_group(granted: &str, claimed: &str) -> bool {
    granted == claimed || claimed.strip_prefix('/') == Some(granted)
}

impl Token {
    pub fn generate() -> Secret {
        Secret::new(format!("tfleet_{}{}", Secret::random().expose(), Secret::random().expose()))
    }

    pub fn hash(token: &str) -> String {
        hex::encode(Sha256::digest(token))
    }

    fn check(&self) -> Result<(), String> {
        if hex::decode(&self.sha256).map(|digest| digest.len()) != Ok(Sha256::output_size()) {
            return Err(
                "sha256 must be the 64 hexadecimal digits that `tfleet token` prints".into()
            );
        }
        let expiry = self.expires.as_deref().map(str::parse::<Moment>).transpose();
        expiry.map(drop).map_err(|why| format!("expires: {why}"))
    }

    fn is_current(&self, now: Moment) -> bool {
        self.expires.as_ref().is_none_or(|at| at.parse().is_ok_and(|at| now < at))
    }
}

impl Proxy {
    pub(crate) const SECRET_HEADER: &str = "x-tfleet-proxy-secret";

    fn user_header() -> String {
        "X-Forwarded-Email".to_owned()
    }

    pub(crate) fn is_sender(&self, peer: IpAddr, secret: Option<&str>) -> bool {
        self.from.iter().any(|network| network.0.contains(&peer.to_canonical()))
            && secret.is_some_and(|it| self.secret.matches(it))
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self)
            .map_err(|_| format!("{text:?} is not an address or a network such as 10.0.0.0/8"))
    }
}
