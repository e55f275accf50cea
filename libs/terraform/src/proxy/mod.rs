//! The provider proxy: a gRPC proxy between terraform and providers that are kept running.
//!
//! Terraform spends nearly all of a small change hashing the provider, starting it and copying its
//! schema, in every command. With `TF_REATTACH_PROVIDERS` it connects to the proxy instead, which
//! answers with a cached schema cut down to the types in use, and forwards the other calls as bytes.
//!
//! Three rules keep that safe:
//!
//! - **A process serves one configuration at a time.** A provider keeps its account in global state,
//!   so a second configuration would redirect the calls of the first. A connection is bound, when it
//!   is configured, to a process that is reserved for that environment and that request.
//! - **A process serves one run at a time**, since `Stop` cancels every call that it has in flight.
//! - **A call that can change something needs the run's lease.** So does any unknown call.
//!
//! A provider's start costs twice the CPU time of a small run, and its `Configure` almost none. So an
//! idle process passes to another account, if its environment has an exchangeable token. That happens
//! only when nothing of an earlier run can reach it. It is configured again, and checks its account
//! then. It also keeps no credentials: it fetches them for each call, with the token in a file that
//! has only that of the run which holds the process.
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
mod validations;

pub(crate) use schema::Schema;
pub(crate) use session::{ProviderProxy, ProxySession, reattach};
