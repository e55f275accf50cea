//! Credentials, clients and rate limits for tfleet's own calls to AWS.

mod account;
mod credential_server;
mod environment;
mod label;
mod lent;
mod organization;
mod rate_limit;
mod route53;
mod sdk;
mod signed;
mod zone_listing;
mod zone_lookup;

pub(crate) use self::account::AccountClient;
pub use self::credential_server::{CREDENTIAL_PROCESS_COMMAND, credential_process};
pub(crate) use self::credential_server::{CredentialServer, Grant};
pub use self::environment::Aws;
pub(crate) use self::label::RunLabel;
pub use self::organization::OrganizationQuery;
pub(crate) use self::route53::{Route53, is_private, zone_id};
pub(crate) use self::sdk::{failure, optional};
pub(crate) use self::signed::Query;
pub(crate) use self::zone_listing::EventStamp;
