//! One run's gRPC server, which answers each call itself or forwards it to a provider process.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use futures::StreamExt;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tfleet_schemas::{AccountId, Digest};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::grpc::{self, Reply, RequestBody, ResponseBody, Status};
use super::pool::{Pool, PooledProvider};
use super::provider::Provider;
use super::roles::accounts_of_roles;
use super::rpc::{Forwarding, Intercepted, Rpc};
use super::schema::Trimmed;
use super::user_agent::UserAgent;
use crate::creations::is_creation;
use crate::options::{LeaseCheck, RateLimit, SessionOptions};
use crate::{CreationTracker, Environment};

const APPLY: &str = "ApplyResourceChange";

pub(super) struct Router {
    is_aws: bool,
    pool: Arc<Pool>,
    providers: Weak<Mutex<Vec<PooledProvider>>>,
    credentials: Environment,
    user_agent: UserAgent,
    has_lease: LeaseCheck,
    rate_limit: RateLimit,
    interrupt: CancellationToken,
    creations: CreationTracker,
    /// The only accounts in which the provider may be configured to assume a role.
    accounts: Option<BTreeSet<AccountId>>,
    schema: watch::Sender<Trimmed>,
}

/// The process to which a connection's `Configure` call has bound it. Terraform opens a connection
/// for each provider instance.
type Binding = OnceLock<Arc<Provider>>;

/// The first field of every request about one resource or action.
#[derive(Message)]
struct TypeName {
    #[prost(string, tag = "1")]
    name: String,
}

impl Router {
    pub(super) fn new(
        source: &str,
        pool: Arc<Pool>,
        providers: Weak<Mutex<Vec<PooledProvider>>>,
        user_agent: UserAgent,
        options: &SessionOptions,
    ) -> Self {
        let is_aws = source.ends_with("/aws") || source.ends_with("/awscc");
        Self {
            creations: options.creations.clone(),
            accounts: options.accounts.clone().filter(|_| is_aws),
            is_aws,
            pool,
            providers,
            credentials: options.credentials.clone(),
            user_agent,
            has_lease: options.has_lease.clone(),
            rate_limit: options.rate_limit.clone(),
            interrupt: options.interrupt.clone(),
            schema: watch::Sender::default(),
        }
    }

    pub(super) fn set_schema(&self, schema: Trimmed) {
        self.schema.send_replace(schema);
    }

    pub(super) async fn serve(self: Arc<Self>, listener: UnixListener) {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(self.clone().serve_connection(stream));
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: UnixStream) {
        let binding = Arc::new(Binding::new());
        let service = service_fn(|request| {
            let (router, binding) = (self.clone(), binding.clone());
            async move {
                let response = router.route(request, &binding).await;
                Ok::<_, Infallible>(response.unwrap_or_else(|status| grpc::response(Err(status))))
            }
        });
        let mut server = http2::Builder::new(TokioExecutor::new());
        // Terraform just drops its connection to a provider that it did not start, which is an error.
        let _ = server
            .max_concurrent_streams(None)
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }

    async fn route(
        &self,
        request: Request<Incoming>,
        binding: &Binding,
    ) -> Result<Response<ResponseBody>, Status> {
        let (head, body) = request.into_parts();
        // The plugin framework's own services, for standard output and the like, are optional.
        let (_, method) =
            head.uri.path().split_once(".Provider/").ok_or_else(Status::unimplemented)?;
        let rpc = match Rpc::named(method) {
            Rpc::Forwarded(how) => return self.forward(method, how, body, binding).await,
            Rpc::Intercepted(rpc) => rpc,
        };
        let message = grpc::read_request(body).await?;
        Ok(grpc::response(match (rpc, binding.get()) {
            (Intercepted::Schema, _) => Ok(self.schema.borrow().types.clone()),
            (Intercepted::IdentitySchemas, _) => Ok(self.schema.borrow().identities.clone()),
            (Intercepted::ValidateProvider, _) => self.validate(method, &message).await,
            (Intercepted::Configure, _) => self.configure(method, &message, binding).await,
            (Intercepted::Stop, Some(provider)) => {
                provider.retire();
                self.creations.stopping();
                provider.call(method, &message).await
            }
            (Intercepted::Stop, None) => Ok(Bytes::new()),
        }))
    }

    async fn validate(&self, method: &str, message: &[u8]) -> Reply {
        // With such a token the block is tfleet's own, and differs only in the account's id.
        if self.credentials.token().is_some() || self.pool.validations.has_passed(message) {
            return Ok(Bytes::new());
        }
        let response = self.provider(None).await?.validate(method, message).await?;
        // Another provider may do more here than look at the block.
        if self.is_aws {
            self.pool.validations.note(message, &response);
        }
        Ok(response)
    }

    async fn configure(&self, method: &str, message: &[u8], binding: &Binding) -> Reply {
        let is_foreign = |id: &&str| {
            self.accounts.as_ref().is_some_and(|own| own.iter().all(|it| it.as_str() != *id))
        };
        if let Some(id) = accounts_of_roles(message).find(is_foreign) {
            return Err(Status::refused(&format!(
                "a provider block assumes a role in the account {id}, which the module does not name in other_accounts"
            )));
        }
        let provider = self.provider(Some(&Digest::of_bytes(message))).await?;
        if !Arc::ptr_eq(binding.get_or_init(|| provider.clone()), &provider) {
            return Err(Status::refused("this connection already has another configuration"));
        }
        provider.configure(method, message).await
    }

    /// Streams the request and the response, so it serves calls of any number of messages.
    async fn forward(
        &self,
        method: &str,
        how: Forwarding,
        body: Incoming,
        binding: &Binding,
    ) -> Result<Response<ResponseBody>, Status> {
        let provider = match binding.get() {
            Some(provider) => provider.clone(),
            None if !how.needs_configuration => self.provider(None).await?,
            None => return Err(Status::refused("the provider has not been configured")),
        };
        let body = if how.rate_limited {
            let message = self.user_agent.add_to(method, grpc::read_request(body).await?);
            let TypeName { name } =
                TypeName::decode(message.clone()).map_err(Status::unavailable)?;
            let waited =
                self.interrupt.run_until_cancelled((self.rate_limit)(&name, how.changes)).await;
            waited.ok_or_else(|| Status::refused("the run was interrupted"))?;
            if method == APPLY && self.creations.is_tracking() && is_creation(message.clone()) {
                return Ok(grpc::response(self.create(&provider, &name, &message).await));
            }
            grpc::request(&message)
        } else {
            body.map_err(Status::unavailable).boxed_unsync()
        };
        if !how.changes {
            return Ok(grpc::relay(provider.stream(method, body).await?, || {}));
        }

        // After the wait for the rate limit, during which the lease may have lapsed.
        check_lease(&self.has_lease)?;
        let in_flight = provider.changes_in_flight.clone();
        in_flight.fetch_add(1, Ordering::Relaxed);
        let response = provider.stream(method, fenced(body, self.has_lease.clone())).await?;
        Ok(grpc::relay(response, move || {
            in_flight.fetch_sub(1, Ordering::Relaxed);
        }))
    }

    /// Has a creation recorded before the provider hears of it, and again with the answer.
    async fn create(&self, provider: &Provider, kind: &str, message: &[u8]) -> Reply {
        if !self.creations.announce(kind).await {
            return Err(Status::refused("the creation could not be recorded in the bucket"));
        }
        check_lease(&self.has_lease)?;
        self.creations.sent(kind);
        let response = provider.call(APPLY, message).await?;
        self.creations.answered(kind, response.clone());
        Ok(response)
    }

    /// One of this run's processes that can serve `configuration`, or else one from the pool.
    pub(super) async fn provider(
        &self,
        configuration: Option<&Digest>,
    ) -> Result<Arc<Provider>, Status> {
        let own = self.providers.upgrade().ok_or_else(|| Status::refused("the run has ended"))?;
        let mut own = own.lock().await;
        let suits =
            |it: &&PooledProvider| configuration.is_none_or(|wanted| it.provider.reserve(wanted));
        if let Some(found) = own.iter().find(suits) {
            return Ok(found.provider.clone());
        }
        let taken =
            self.pool.take(&self.credentials, configuration).await.map_err(Status::unavailable)?;
        Ok(own.push_mut(taken).provider.clone())
    }
}

fn check_lease(has_lease: &LeaseCheck) -> Result<(), Status> {
    has_lease().then_some(()).ok_or_else(|| Status::refused("the run's lease has lapsed"))
}

/// Cancels the call if more of its request arrives after the lease has lapsed: each message of a
/// streamed request can be a change of its own.
fn fenced(body: RequestBody, has_lease: LeaseCheck) -> RequestBody {
    let frames = BodyStream::new(body).map(move |frame| check_lease(&has_lease).and(frame));
    StreamBody::new(frames).boxed_unsync()
}
