//! Connecting, and finding the primary again after a failure.

use std::sync::Arc;

use futures::FutureExt;
use redis::aio::MultiplexedConnection;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, FromRedisValue,
    IntoConnectionInfo, Pipeline, RedisResult, Script, TlsCertificates, TlsMode,
};
use tfleet_schemas::Secret;
use tokio::sync::{Mutex, watch};

use crate::{Error, Retention, Settings};

/// A handle to the ledger. Clones share one connection.
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    server: ConnectionInfo,
    sentinels: Vec<ConnectionInfo>,
    service_name: String,
    ca_certificates: Option<Vec<u8>>,
    config: AsyncConnectionConfig,
    retention: Retention,
    process: String,
    dialled: watch::Sender<Option<(String, u16)>>,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Ledger {
    pub async fn connect(settings: &Settings, retention: Retention) -> Result<Self, Error> {
        // The parser's own message may quote the password.
        let parse = |url: &Secret| url.expose().into_connection_info().map_err(|_| Error::Url);
        let read = |path: &std::path::PathBuf| {
            std::fs::read(path).map_err(|cause| Error::CaFile { path: path.clone(), cause })
        };
        let ledger = Self(Arc::new(Shared {
            server: parse(&settings.url)?,
            sentinels: settings.sentinels.iter().map(parse).collect::<Result<_, _>>()?,
            service_name: settings.service_name.clone(),
            ca_certificates: settings.ca_file.as_ref().map(read).transpose()?,
            config: AsyncConnectionConfig::new()
                .set_connection_timeout(Some(settings.timeout))
                .set_response_timeout(Some(settings.timeout)),
            retention,
            process: uuid::Uuid::now_v7().to_string(),
            dialled: watch::Sender::default(),
            connection: Mutex::new(None),
        }));
        ledger.connection().await?;
        Ok(ledger)
    }

    pub fn retention(&self) -> &Retention {
        &self.0.retention
    }

    /// The id of this process in the ledger.
    pub fn process(&self) -> &str {
        &self.0.process
    }

    /// The host and the port of the server that was last connected to, which sentinels may name.
    pub fn primary_address(&self) -> Option<(String, u16)> {
        self.0.dialled.borrow().clone()
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, pipeline: &Pipeline) -> Result<T, Error> {
        let mut connection = self.connection().await?;
        self.drop_connection_on_error(pipeline.query_async(&mut connection).await).await
    }

    /// Runs commands whose replies are of one type, in one round trip.
    pub(crate) async fn each<T: FromRedisValue>(
        &self,
        commands: impl IntoIterator<Item = redis::Cmd>,
    ) -> Result<Vec<T>, Error> {
        let mut pipeline = redis::pipe();
        for command in commands {
            pipeline.add_command(command);
        }
        if pipeline.is_empty() { Ok(Vec::new()) } else { self.query(&pipeline).await }
    }

    pub(crate) async fn invoke<T: FromRedisValue>(
        &self,
        script: &Script,
        args: serde_json::Value,
    ) -> Result<T, Error> {
        let mut connection = self.connection().await?;
        self.drop_connection_on_error(
            script.arg(args.to_string()).invoke_async(&mut connection).await,
        )
        .await
    }

    /// Drops the connection after any error but `OOM`. That covers a primary that has become a replica, which
    /// still answers, but only with `READONLY`.
    async fn drop_connection_on_error<T>(&self, outcome: RedisResult<T>) -> Result<T, Error> {
        if outcome
            .as_ref()
            .is_err_and(|error| error.to_string().contains("OOM command not allowed"))
        {
            return Err(Error::Full);
        } else if outcome.is_err() {
            self.0.connection.lock().await.take();
        }
        Ok(outcome?)
    }

    async fn connection(&self) -> Result<MultiplexedConnection, Error> {
        let mut slot = self.0.connection.lock().await;
        let connection = match slot.take() {
            Some(connection) => connection,
            None => self.dial().boxed().await?,
        };
        Ok(slot.insert(connection).clone())
    }

    async fn dial(&self) -> Result<MultiplexedConnection, Error> {
        let client = self.primary().await?;
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            client.get_connection_info().addr()
        {
            self.0.dialled.send_replace(Some((host.clone(), *port)));
        }
        let connected = async {
            let mut connection =
                client.get_multiplexed_async_connection_with_config(&self.0.config).await?;
            // A missing password shows only at the first command.
            redis::cmd("PING").exec_async(&mut connection).await?;
            RedisResult::Ok(connection)
        };
        connected.await.map_err(cannot_connect(client.get_connection_info()))
    }

    /// Each sentinel gets a client of its own, since each URL has its own scheme and credentials.
    async fn primary(&self) -> Result<Client, Error> {
        let server = &self.0.server;
        let direct = match self.certificates_for(server) {
            Some(certificates) => Client::build_with_tls(server.clone(), certificates),
            None => Client::open(server.clone()),
        };
        let mut primary = direct.map_err(cannot_connect(server));
        for sentinel in &self.0.sentinels {
            primary = self.primary_from(sentinel).await.map_err(cannot_connect(sentinel));
            if primary.is_ok() {
                break;
            }
        }
        primary
    }

    async fn primary_from(&self, sentinel: &ConnectionInfo) -> RedisResult<Client> {
        let Shared { server, service_name, .. } = &*self.0;
        let (to_sentinel, to_server) = (sentinel.redis_settings(), server.redis_settings());
        let address = [sentinel.addr().clone()];
        let mut builder =
            SentinelClientBuilder::new(address, service_name, SentinelServerType::Master)?
                .set_client_to_redis_db(to_server.db());
        if let Some(username) = to_sentinel.username() {
            builder = builder.set_client_to_sentinel_username(username);
        }
        if let Some(password) = to_sentinel.password() {
            builder = builder.set_client_to_sentinel_password(password);
        }
        if let Some(certificates) = self.certificates_for(sentinel) {
            builder = builder.set_client_to_sentinel_certificates(certificates);
        }
        if let Some(username) = to_server.username() {
            builder = builder.set_client_to_redis_username(username);
        }
        if let Some(password) = to_server.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if let Some(certificates) = self.certificates_for(server) {
            builder = builder.set_client_to_redis_certificates(certificates);
        }
        if let ConnectionAddr::TcpTls { insecure, .. } = server.addr() {
            let mode = if *insecure { TlsMode::Insecure } else { TlsMode::Secure };
            builder = builder.set_client_to_redis_tls_mode(mode);
        }
        builder.build()?.async_get_client().await
    }

    fn certificates_for(&self, server: &ConnectionInfo) -> Option<TlsCertificates> {
        let uses_tls = matches!(server.addr(), ConnectionAddr::TcpTls { .. });
        let roots = self.0.ca_certificates.clone().filter(|_| uses_tls)?;
        Some(TlsCertificates { client_tls: None, root_cert: Some(roots) })
    }
}

fn cannot_connect(server: &ConnectionInfo) -> impl Fn(redis::RedisError) -> Error {
    |cause| Error::Connect { address: server.addr().to_string(), cause: cause.to_string() }
}

impl std::fmt::Debug for Ledger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ledger").field("server", self.0.server.addr()).finish_non_exhaustive()
    }
}
