//! The proxy for one provider, and one run's use of it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use tokio::net::UnixListener;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::pool::{Pool, PooledProvider};
use super::router::Router;
use super::schema::Schema;
use super::user_agent::UserAgent;
use crate::error::{Error, IoContext};
use crate::options::SessionOptions;
use crate::{DataDir, Environment, Settings};

#[derive(Debug)]
pub(crate) struct ProviderProxy {
    source: String,
    schema: Arc<Schema>,
    pool: Arc<Pool>,
}

/// One run's socket, and the provider processes that the run has taken from the pool.
pub(crate) struct ProxySession {
    /// The provider's address, and how terraform is to reach it.
    reattach: (String, serde_json::Value),
    schema: Arc<Schema>,
    pool: Arc<Pool>,
    /// The router has only a weak reference, so that dropping the session kills them at once.
    providers: Arc<Mutex<Vec<PooledProvider>>>,
    router: Arc<Router>,
    _server: AbortOnDropHandle<()>,
}

impl ProviderProxy {
    pub(crate) fn new(
        settings: &Settings,
        source: String,
        binary: &Path,
        schema: Schema,
        data: Arc<DataDir>,
    ) -> Self {
        Self { source, schema: Arc::new(schema), pool: Pool::new(settings, binary, data) }
    }

    pub(crate) fn is_installed(&self) -> bool {
        self.pool.binary.exists()
    }

    /// Opens a socket for one run. Its folder has to be private to this user.
    pub(crate) fn open(
        &self,
        socket: &Path,
        options: &SessionOptions,
    ) -> Result<ProxySession, Error> {
        let listener = UnixListener::bind(socket).at("listen on", socket)?;
        let providers = Arc::default();
        let router = Arc::new(Router::new(
            &self.source,
            self.pool.clone(),
            Arc::downgrade(&providers),
            UserAgent::new(self.schema.provider_meta(), &options.user_agent),
            options,
        ));
        let reattach = json!({
            "Protocol": "grpc",
            "ProtocolVersion": self.schema.protocol,
            "Pid": std::process::id(),
            // Tells terraform not to kill that process.
            "Test": true,
            "Addr": {"Network": "unix", "String": socket.display().to_string()},
        });
        Ok(ProxySession {
            reattach: (self.source.clone(), reattach),
            schema: self.schema.clone(),
            pool: self.pool.clone(),
            providers,
            _server: AbortOnDropHandle::new(tokio::spawn(router.clone().serve(listener))),
            router,
        })
    }
}

impl ProxySession {
    /// Sets the resource types, data sources, functions and actions that the schema shows.
    pub(crate) fn trim_schema(&self, types: &BTreeSet<&str>) {
        self.router.set_schema(self.schema.trim(types));
    }

    pub(crate) fn read_only(&self, kind: &str) -> Option<BTreeSet<String>> {
        self.schema.read_only(kind)
    }

    pub(crate) fn source(&self) -> &str {
        &self.reattach.0
    }

    /// Starts a process ahead of terraform's first call. If that fails, the call says why.
    pub(crate) async fn start_provider(&self) {
        let _ = self.router.provider(None).await;
    }

    /// Kills the processes, with whatever they have started. The next call starts new ones.
    pub(crate) async fn restart(&self) {
        self.providers.lock().await.clear();
    }

    /// Returns the processes to the pool, which ends any that has a change in flight.
    pub(crate) async fn close(self) {
        self.providers.lock().await.drain(..).for_each(|it| self.pool.give_back(it));
    }
}

/// The environment that makes terraform connect to these sessions' sockets.
pub(crate) fn reattach(sessions: &[ProxySession]) -> Environment {
    let all: serde_json::Value = sessions.iter().map(|it| it.reattach.clone()).collect();
    Environment::default().with("TF_REATTACH_PROVIDERS", all)
}

impl std::fmt::Debug for ProxySession {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ProxySession").field("providers", &self.providers).finish_non_exhaustive()
    }
}
