//! The provider proxy: a gRPC proxy between terraform and providers that are kept running.
//!
//! Terraform spends nearly all of a small change hashing the provider, starting it and copying its
//! schema, in every command. With `TF_REATTACH_PROVIDERS` it connects to the proxy instead, which
//! answers with a cached schema cut down to the types in use, and forwards the other calls as bytes.
//!
//! Three rules keep that safe:
//!
//! - **A process serves one configuration.** A provider keeps its account in global state, so a
//!   second configuration would redirect the calls of the first. A connection is bound, when it is
//!   configured, to a process that has had that environment and that request and no other.
//! - **A process serves one run at a time**, since `Stop` cancels every call that it has in flight.
//! - **A call that can change something needs the run's lease.** So does any unknown call.
//!
//! A module's providers read files by relative paths and may be given secrets, so they start in the
//! module's folder and end with its run.

mod grpc;
mod pool;
mod provider;
mod roles;
mod router;
mod rpc;
mod schema;
mod session;
#[cfg(test)]
mod tests;
mod user_agent;

pub(crate) use schema::Schema;
pub(crate) use session::{ProviderProxy, ProxySession, reattach};
