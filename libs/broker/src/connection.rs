//! Connecting and reconnecting.
//!
//! lapin's own recovery stays off. It would resume a consumer whose slot is still busy with a run,
//! and it cannot move to another node.

use std::sync::Arc;
use std::time::Duration;

use lapin::options::ConfirmSelectOptions;
use lapin::tcp::OwnedTLSConfig;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties, DefaultConnectionBuilder};
use tokio::sync::Mutex;

use crate::{Error, Queue, Settings, topology, version};

pub(crate) const REPLY_SUCCESS: u16 = 200;

/// A handle to RabbitMQ. Clones share one connection.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    nodes: Vec<AMQPUri>,
    ca_certificates: Option<String>,
    name: String,
    timeout: Duration,
    session: Mutex<Option<Session>>,
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) connection: Arc<Connection>,
    /// In confirm mode, and shared by all publishers.
    pub(crate) publisher: Channel,
    node: AMQPUri,
}

impl Broker {
    /// Connects under `name`, which RabbitMQ shows in its list of connections.
    pub async fn connect(settings: &Settings, name: &str) -> Result<Self, Error> {
        let heartbeat = u16::try_from(settings.heartbeat.as_secs().max(1)).unwrap_or(u16::MAX);
        let nodes = std::iter::once(&settings.url)
            .chain(&settings.fallback_urls)
            .map(|url| {
                // The parser's own message may quote the password.
                let mut uri: AMQPUri = url.expose().parse().map_err(|_| Error::Url)?;
                uri.query.heartbeat.get_or_insert(heartbeat);
                Ok(uri)
            })
            .collect::<Result<_, Error>>()?;
        let read = |path: &std::path::PathBuf| {
            std::fs::read_to_string(path)
                .map_err(|cause| Error::CaFile { path: path.clone(), cause })
        };
        let broker = Self(Arc::new(Shared {
            nodes,
            ca_certificates: settings.ca_file.as_ref().map(read).transpose()?,
            name: name.to_owned(),
            timeout: settings.timeout,
            session: Mutex::new(None),
        }));
        broker.session().await?;
        Ok(broker)
    }

    /// Refuses a version of RabbitMQ that would lose dead letters.
    pub async fn check_version(&self) -> Result<(), Error> {
        let (node, tls, timeout) = (self.session().await?.node, self.tls(), self.0.timeout);
        let found = tokio::task::spawn_blocking(move || version::too_old(&node, &tls, timeout));
        found.await.ok().flatten().map_or(Ok(()), |version| Err(Error::TooOld(version)))
    }

    /// How many messages wait in a queue, not counting those that a consumer holds.
    pub async fn depth(&self, queue: Queue) -> Result<u32, Error> {
        let session = self.session().await?;
        self.with_timeout(&session, async {
            queue.declare(&session.connection.create_channel().await?).await
        })
        .await
    }

    /// Closes the connection with a handshake, so that RabbitMQ logs no warning.
    pub async fn close(&self) {
        if let Some(session) = self.0.session.lock().await.take() {
            self.close_session(session).await;
        }
    }

    pub(crate) async fn session(&self) -> Result<Session, Error> {
        let mut slot = self.0.session.lock().await;
        let session = match slot.take() {
            Some(session) if session.publisher.status().connected() => session,
            // Only the channel was closed. The consumers on this connection can carry on.
            Some(session) if session.connection.status().connected() => {
                within(self.0.timeout, Session::over(session.connection, session.node)).await?
            }
            _ => self.connect_any().await?,
        };
        Ok(slot.insert(session).clone())
    }

    /// Runs an operation with `broker.timeout`. After a timeout, the connection is closed and
    /// replaced.
    pub(crate) async fn with_timeout<T>(
        &self,
        session: &Session,
        operation: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, Error> {
        if session.is_blocked() {
            return Err(Error::Alarm);
        }
        let outcome = within(self.0.timeout, operation).await;
        if matches!(outcome, Err(Error::Timeout)) {
            if session.is_blocked() {
                return Err(Error::Alarm);
            }
            let same =
                |current: &mut Session| Arc::ptr_eq(&current.connection, &session.connection);
            if let Some(stalled) = self.0.session.lock().await.take_if(same) {
                let broker = self.clone();
                tokio::spawn(async move { broker.close_session(stalled).await });
            }
        }
        outcome
    }

    async fn close_session(&self, session: Session) {
        let closing = session.connection.close(REPLY_SUCCESS, "done".into());
        if let Err(error) = within(self.0.timeout, closing).await {
            tracing::debug!(%error, "the connection did not close cleanly");
        }
    }

    async fn connect_any(&self) -> Result<Session, Error> {
        let mut first_failure = None;
        for node in &self.0.nodes {
            match within(self.0.timeout, self.connect_node(node)).await {
                Ok(session) => return Ok(session),
                Err(error) => first_failure.get_or_insert(Error::Connect {
                    address: format!("{}:{}", node.authority.host, node.authority.port),
                    cause: match error {
                        Error::Amqp(cause) => cause.to_string(),
                        _ => "no answer within broker.timeout".to_owned(),
                    },
                }),
            };
        }
        Err(first_failure.unwrap_or(Error::Url))
    }

    async fn connect_node(&self, node: &AMQPUri) -> lapin::Result<Session> {
        let name = self.0.name.as_str().into();
        let connection = DefaultConnectionBuilder::new()?
            .with_uri(node.clone())
            .with_properties(ConnectionProperties::default().with_connection_name(name))
            .with_tls_config(self.tls())
            .connect()
            .await?;
        Session::over(Arc::new(connection), node.clone()).await
    }

    fn tls(&self) -> OwnedTLSConfig {
        OwnedTLSConfig { identity: None, cert_chain: self.0.ca_certificates.clone() }
    }
}

impl Session {
    async fn over(connection: Arc<Connection>, node: AMQPUri) -> lapin::Result<Self> {
        let publisher = connection.create_channel().await?;
        publisher.confirm_select(ConfirmSelectOptions::default()).await?;
        topology::declare(&publisher).await?;
        Ok(Self { connection, publisher, node })
    }

    /// The RabbitMQ user name, if the URL has one and password authentication is used.
    pub(crate) fn user(&self) -> Option<&str> {
        let name = &self.node.authority.userinfo.username;
        (!name.is_empty() && self.node.query.auth_mechanism.is_none()).then_some(name)
    }

    /// In an alarm, RabbitMQ stops reading a connection that publishes. It would not notice the
    /// connection being closed, and would stop reading a new one too.
    fn is_blocked(&self) -> bool {
        self.connection.status().blocked()
    }
}

impl std::fmt::Debug for Broker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Broker").field("name", &self.0.name).finish_non_exhaustive()
    }
}

async fn within<T>(
    timeout: Duration,
    operation: impl Future<Output = lapin::Result<T>>,
) -> Result<T, Error> {
    Ok(tokio::time::timeout(timeout, operation).await.map_err(|_| Error::Timeout)??)
}
