//! One running provider process.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper::header::{CONTENT_TYPE, TE};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tempfile::TempDir;
use tfleet_schemas::{Digest, Secret};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, OnceCell};

use super::grpc::{self, Reply, RequestBody, Status};
use crate::error::IoContext;
use crate::process::{ProcessGroup, read_start};
use crate::{DataDir, Environment, Error};

/// Tells a provider that terraform started it. It is public, and no secret.
const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const START_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Debug)]
pub(super) struct Provider {
    /// The version of the plugin protocol that it speaks: 5 or 6.
    pub(super) protocol: u32,
    /// The digest of its environment.
    pub(super) environment: Digest,
    /// The exchangeable token of its last run, and the file that has it while a run holds the process.
    token: Option<(Secret, PathBuf)>,
    /// The digest of the one `Configure` request that it may be sent, until it is handed over.
    configuration: OnceLock<Digest>,
    configured: OnceCell<Reply>,
    /// By the digest of the request.
    validated: Mutex<BTreeMap<Digest, Bytes>>,
    pub(super) runs: AtomicU32,
    /// Calls that can change something, and that it has been sent and has not ended.
    pub(super) changes_in_flight: Arc<AtomicUsize>,
    retired: AtomicBool,
    sender: SendRequest<RequestBody>,
    group: ProcessGroup,
    _child: Child,
    _sockets: Option<TempDir>,
    _token_folder: Option<TempDir>,
}

/// The part of a `Configure` response that says whether it worked.
#[derive(Message)]
struct Diagnostics {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    diagnostics: Vec<Bytes>,
}

impl Provider {
    pub(super) async fn start(
        binary: &Path,
        credentials: &Environment,
        data: &DataDir,
    ) -> Result<Self, Error> {
        // A module's provider has its run's folder for sockets.
        let given = credentials.get("TMPDIR").map(Path::new);
        let own = given.is_none().then(|| data.socket_folder()).transpose()?;
        let sockets = given.or(own.as_ref().map(TempDir::path)).unwrap_or(Path::new("/"));
        // The folder for sockets may be in /tmp, which a module may have been allowed to read.
        let token_folder = credentials.token().map(|_| data.working_folder()).transpose()?;
        let token = credentials
            .token()
            .cloned()
            .zip(token_folder.as_ref().map(|it| it.path().join("token")));
        let mut command = Command::new(binary);
        Environment::base()
            .and(credentials)
            .with_token_in(token.as_ref().map(|(_, file)| file.as_path()))
            .with("TF_PLUGIN_MAGIC_COOKIE", MAGIC_COOKIE)
            .with("PLUGIN_PROTOCOL_VERSIONS", "5,6")
            .with("TMPDIR", sockets.display())
            // Unless told otherwise, it formats every request and response for terraform to discard.
            .with("TF_LOG_PROVIDER", "off")
            .with("TF_LOG_PROVIDER_AWS", "off")
            .with("TF_LOG_SDK", "off")
            .apply_to(&mut command);
        let group = ProcessGroup::new().doing("start /bin/sh")?.within(credentials);
        let folder = credentials.get("PWD").map_or(sockets, Path::new);
        let mut child = group.spawn(command.current_dir(folder)).at("run", binary)?;
        if let Some(stderr) = child.stderr.take() {
            tokio::spawn(async move { read_start(stderr, &mut Vec::new()).await });
        }

        let connected = tokio::time::timeout(
            START_TIMEOUT,
            connect(&mut child, credentials.sandbox().map(|_| &group)),
        )
        .await;
        let (protocol, sender) =
            connected.map_err(|_| Error::Provider("did not start in time".to_owned()))??;
        let provider = Self {
            protocol,
            environment: credentials.digest(),
            token,
            configuration: OnceLock::new(),
            configured: OnceCell::new(),
            validated: Mutex::default(),
            runs: AtomicU32::new(0),
            changes_in_flight: Arc::default(),
            retired: AtomicBool::new(false),
            sender,
            group,
            _child: child,
            _sockets: own,
            _token_folder: token_folder,
        };
        provider.discard_output();
        Ok(provider)
    }

    pub(super) async fn call(&self, method: &str, message: &[u8]) -> Reply {
        grpc::read_response(self.stream(method, grpc::request(message)).await?).await
    }

    /// Starts a call whose request and response may each be any number of messages.
    pub(super) async fn stream(
        &self,
        method: &str,
        body: RequestBody,
    ) -> Result<Response<Incoming>, Status> {
        let path = format!("/tfplugin{}.Provider/{method}", self.protocol);
        send(self.sender.clone(), &path, body).await
    }

    /// Validates a provider block, once. The AWS provider checks every schema that it has in the
    /// same call, and terraform makes it three times a run.
    pub(super) async fn validate(&self, method: &str, message: &[u8]) -> Reply {
        Ok(match self.validated.lock().await.entry(Digest::of_bytes(message)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => slot.insert(self.call(method, message).await?).clone(),
        })
    }

    /// Reserves the process for a configuration. Fails if it has been reserved for another.
    pub(super) fn reserve(&self, configuration: &Digest) -> bool {
        self.configuration.get_or_init(|| configuration.clone()) == configuration
    }

    pub(super) fn token(&self) -> Option<&Secret> {
        self.token.as_ref().map(|(token, _)| token)
    }

    /// Frees it for another token and configuration. `&mut` proves that no connection or call of an
    /// earlier run still has it, so none can send it anything.
    pub(super) fn hand_over(&mut self, token: &Secret) -> bool {
        let is_idle = self.is_reusable();
        let Some((own, _)) = self.token.as_mut().filter(|_| is_idle) else { return false };
        *own = token.clone();
        (self.configuration, self.configured) = Default::default();
        true
    }

    /// Lets it fetch credentials, or stops that.
    pub(super) fn set_access(&self, has_access: bool) -> Result<(), Error> {
        let Some((token, file)) = &self.token else { return Ok(()) };
        std::fs::write(file, if has_access { token.expose() } else { "" }).at("write", file)
    }

    /// Sends the configuration the first time, and repeats that reply from then on.
    pub(super) async fn configure(&self, method: &str, message: &[u8]) -> Reply {
        let reply = self.configured.get_or_init(|| self.call(method, message)).await.clone();
        // A diagnostic may be temporary, such as AWS being unreachable, so no later run gets it.
        let clean = |message: &Bytes| {
            Diagnostics::decode(message.clone()).is_ok_and(|it| it.diagnostics.is_empty())
        };
        if !reply.as_ref().is_ok_and(clean) {
            self.retire();
        }
        reply
    }

    /// Keeps the process from serving any further run.
    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_reusable(&self) -> bool {
        !self.retired.load(Ordering::Relaxed)
            && !self.sender.is_closed()
            && self.changes_in_flight.load(Ordering::Relaxed) == 0
    }

    pub(super) fn kill(&self) {
        self.retire();
        self.group.kill();
    }

    /// A plugin's own printing goes to a stream, and blocks the plugin if nobody reads it.
    fn discard_output(&self) {
        let opened = send(self.sender.clone(), "/plugin.GRPCStdio/StreamStdio", grpc::request(&[]));
        tokio::spawn(async move {
            if let Ok(mut stream) = opened.await {
                while let Some(Ok(_)) = stream.frame().await {}
            }
        });
    }
}

/// Reads the line in which a plugin says where it listens, and connects. A confined plugin could name
/// any socket, so its own has to be served from its process group.
async fn connect(
    child: &mut Child,
    confined: Option<&ProcessGroup>,
) -> Result<(u32, SendRequest<RequestBody>), Error> {
    let mut handshake = String::new();
    if let Some(stdout) = child.stdout.as_mut() {
        BufReader::new(stdout.take(4096))
            .read_line(&mut handshake)
            .await
            .doing("read from the provider")?;
    }
    let (protocol, socket) = match handshake.trim().split('|').collect::<Vec<_>>()[..] {
        ["1", "5", "unix", socket, "grpc", ..] => (5, socket),
        ["1", "6", "unix", socket, "grpc", ..] => (6, socket),
        _ => {
            return Err(Error::Provider(
                "did not offer plugin protocol 5 or 6 on a local socket".to_owned(),
            ));
        }
    };
    let stream = UnixStream::connect(socket).await.doing("connect to the provider")?;
    let server = stream.peer_cred().ok().and_then(|peer| peer.pid());
    if confined.is_some_and(|group| !server.is_some_and(|pid| group.has(pid))) {
        return Err(Error::Provider("named a socket that is not its own".to_owned()));
    }
    let (sender, connection) =
        http2::handshake(TokioExecutor::new(), TokioIo::new(stream))
            .await
            .map_err(|error| Error::Provider(format!("does not speak gRPC: {error}")))?;
    tokio::spawn(connection);
    Ok((protocol, sender))
}

fn send(
    mut sender: SendRequest<RequestBody>,
    path: &str,
    body: RequestBody,
) -> impl Future<Output = Result<Response<Incoming>, Status>> + use<> {
    let request = Request::post(format!("http://provider{path}"))
        .header(CONTENT_TYPE, grpc::MEDIA_TYPE)
        .header(TE, "trailers")
        .body(body);
    async move {
        sender
            .send_request(request.map_err(Status::unavailable)?)
            .await
            .map_err(Status::unavailable)
    }
}
