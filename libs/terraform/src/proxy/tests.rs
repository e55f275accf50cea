//! The proxy between a test that plays terraform and a test that plays the provider.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{Stream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tempfile::TempDir;
use tfleet_schemas::Secret;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinHandle;

use super::grpc::{self, RequestBody, Status};
use super::pool::Pool;
use super::schema::Schema;
use super::session::{ProviderProxy, ProxySession};
use crate::options::SessionOptions;
use crate::{DataDir, Environment, Settings};

/// A request whose first field is the type `aws_x`.
const ABOUT_A_TYPE: &[u8] = b"\x0a\x05aws_x";
const CHANGES: [&str; 11] = [
    "ApplyResourceChange",
    "InvokeAction",
    "OpenEphemeralResource",
    "RenewEphemeralResource",
    "CloseEphemeralResource",
    "WriteStateBytes",
    "LockState",
    "UnlockState",
    "DeleteState",
    "AddedByALaterProtocol",
    "GetAddedByALaterProtocol",
];

/// A call that has reached the provider.
struct Call {
    method: String,
    request: Incoming,
    response: UnboundedSender<Frame<Bytes>>,
}

impl Call {
    fn send(&self, message: &[u8]) {
        self.response.unbounded_send(Frame::data(grpc::frame(message))).unwrap();
    }

    fn end(self, code: u16, message: &str) {
        let status = Status { code, message: message.to_owned() };
        self.response.unbounded_send(status.trailers()).unwrap();
    }
}

struct Fixture {
    proxy: ProviderProxy,
    calls: UnboundedReceiver<Call>,
    has_lease: Arc<AtomicBool>,
    rate_limited: Arc<Mutex<Vec<(String, bool)>>>,
    folder: TempDir,
}

struct Run {
    session: ProxySession,
    terraform: SendRequest<RequestBody>,
    connection: JoinHandle<hyper::Result<()>>,
}

impl Fixture {
    /// The provider's process is a script that names a socket, on which this test listens.
    fn new() -> Self {
        let folder = TempDir::with_prefix_in("proxy", "/tmp").unwrap();
        let (binary, socket) = (folder.path().join("provider"), folder.path().join("socket"));
        let script = format!(
            "#!/bin/sh\necho \"$AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE\" >> \"$0.starts\"\necho '1|5|unix|{}|grpc'\nexec sleep 600\n",
            socket.display()
        );
        // Written by a child: a file that another thread's fork holds open cannot be executed.
        let write = ["-c", "printf %s \"$1\" > \"$0\"", binary.to_str().unwrap(), &script];
        assert!(std::process::Command::new("/bin/sh").args(write).status().unwrap().success());
        std::fs::set_permissions(&binary, std::fs::Permissions::from_mode(0o700)).unwrap();

        let (sender, calls) = unbounded();
        tokio::spawn(play_provider(UnixListener::bind(socket).unwrap(), sender));
        let data = Arc::new(DataDir::open(folder.path()).unwrap());
        let (settings, schema) = (Settings::default(), Schema::default());
        let proxy = ProviderProxy::new(&settings, "x".to_owned(), &binary, schema, data);
        Self {
            proxy,
            calls,
            has_lease: Arc::new(true.into()),
            rate_limited: Arc::default(),
            folder,
        }
    }

    async fn configured_run(&self) -> Run {
        self.run_with(Environment::default()).await
    }

    async fn run_in(&self, account: &str) -> Run {
        let token = Secret::new(account.to_owned());
        self.run_with(Environment::default().with_exchangeable_token(token)).await
    }

    async fn run_with(&self, credentials: Environment) -> Run {
        let (has_lease, rate_limited) = (self.has_lease.clone(), self.rate_limited.clone());
        let options = SessionOptions {
            user_agent: Vec::new(),
            credentials,
            has_lease: Arc::new(move || has_lease.load(Ordering::Relaxed)),
            rate_limit: Arc::new(move |name, changes| {
                rate_limited.lock().unwrap().push((name.to_owned(), changes));
                Box::pin(async {})
            }),
            log: Arc::new(|_| {}),
            redactor: Default::default(),
            interrupt: Default::default(),
            parallelism: NonZeroU32::MIN,
            creations: Default::default(),
            accounts: None,
        };
        let socket = self.folder.path().join(uuid::Uuid::now_v7().to_string());
        let session = self.proxy.open(&socket, &options).unwrap();
        let stream = TokioIo::new(UnixStream::connect(socket).await.unwrap());
        let (terraform, connection) = handshake(TokioExecutor::new(), stream).await.unwrap();
        let run = Run { session, terraform, connection: tokio::spawn(connection) };
        reply(run.call("Configure")).await.unwrap();
        run
    }

    async fn next_call(&mut self) -> Call {
        soon(self.calls.next()).await.unwrap()
    }

    fn providers_started(&self) -> usize {
        self.tokens().len()
    }

    /// What each provider that has started would find in its token's file now.
    fn tokens(&self) -> Vec<String> {
        let files = std::fs::read_to_string(self.folder.path().join("provider.starts")).unwrap();
        files.lines().map(|it| std::fs::read_to_string(it).unwrap_or_default()).collect()
    }
}

impl Run {
    /// Ends once the proxy has let go of terraform's connection.
    async fn end(self) {
        self.session.close().await;
        let _ = soon(self.connection).await;
    }

    fn call(&self, method: &str) -> JoinHandle<Response<Incoming>> {
        self.call_with(method, grpc::request(ABOUT_A_TYPE))
    }

    fn call_with(&self, method: &str, body: RequestBody) -> JoinHandle<Response<Incoming>> {
        let request = Request::post(format!("http://proxy/tfplugin5.Provider/{method}")).body(body);
        let response = self.terraform.clone().send_request(request.unwrap());
        tokio::spawn(async { response.await.unwrap() })
    }
}

async fn play_provider(listener: UnixListener, calls: UnboundedSender<Call>) {
    while let Ok((stream, _)) = listener.accept().await {
        let calls = calls.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let method = request.uri().path().rsplit('/').next().unwrap().to_owned();
            let response = match method.as_str() {
                "Configure" | "StreamStdio" => grpc::response(Ok(Bytes::new())),
                "FailsAtOnce" => {
                    let mut response = grpc::with_body(http_body_util::Empty::new());
                    response.headers_mut().insert("grpc-status", Status::UNIMPLEMENTED.into());
                    response
                }
                _ => {
                    let (response, frames) = unbounded();
                    let call = Call { method, request: request.into_body(), response };
                    calls.unbounded_send(call).unwrap();
                    grpc::with_body(StreamBody::new(frames.map(Ok)))
                }
            };
            async { Ok::<_, Infallible>(response) }
        });
        let server = http2::Builder::new(TokioExecutor::new());
        tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
    }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_mins(1), future).await.unwrap()
}

async fn reply(call: JoinHandle<Response<Incoming>>) -> grpc::Reply {
    soon(async { grpc::read_response(call.await.unwrap()).await }).await
}

async fn next_data(body: &mut Incoming) -> Bytes {
    soon(body.frame()).await.unwrap().unwrap().into_data().unwrap()
}

fn streamed(messages: impl Stream<Item = &'static [u8]> + Send + 'static) -> RequestBody {
    BodyExt::boxed_unsync(StreamBody::new(messages.map(|it| Ok(Frame::data(grpc::frame(it))))))
}

#[tokio::test]
async fn each_message_of_a_streamed_response_is_passed_on_before_the_call_ends() {
    let mut fixture = Fixture::new();
    let run = fixture.configured_run().await;
    for method in ["InvokeAction", "ListResource", "ReadStateBytes", "AddedByALaterProtocol"] {
        let response = run.call(method);
        let mut call = fixture.next_call().await;
        assert_eq!(call.method, method);
        assert_eq!(next_data(&mut call.request).await, grpc::frame(ABOUT_A_TYPE));

        let mut body = soon(response).await.unwrap().into_body();
        for message in [&b"progress"[..], b"completed"] {
            call.send(message);
            assert_eq!(next_data(&mut body).await, grpc::frame(message), "{method}");
        }
        call.end(0, "");
        assert_eq!(soon(body.collect()).await.unwrap().trailers().unwrap()["grpc-status"], "0");
    }
}

#[tokio::test]
async fn a_provider_s_failure_reaches_terraform_however_the_call_ends() {
    let mut fixture = Fixture::new();
    let run = fixture.configured_run().await;

    assert_eq!(reply(run.call("FailsAtOnce")).await.unwrap_err().code, Status::UNIMPLEMENTED);

    let (response, call) = (run.call("InvokeAction"), fixture.next_call().await);
    call.send(b"progress");
    call.end(2, "100% wrong");
    assert_eq!(reply(response).await, Err(Status { code: 2, message: "100% wrong".to_owned() }));

    let (response, call) = (run.call("InvokeAction"), fixture.next_call().await);
    call.send(b"progress");
    drop(call);
    assert_eq!(reply(response).await.unwrap_err().code, Status::unavailable("").code);
}

#[tokio::test]
async fn only_calls_that_are_known_to_change_nothing_outlast_the_lease() {
    let mut fixture = Fixture::new();
    let run = fixture.configured_run().await;
    fixture.has_lease.store(false, Ordering::Relaxed);

    for method in CHANGES {
        let refusal = Status::refused("the run's lease has lapsed");
        assert_eq!(reply(run.call(method)).await, Err(refusal), "{method}");
    }
    for method in ["ReadResource", "PlanAction", "ValidateActionConfig", "ListResource"] {
        let (response, call) = (run.call(method), fixture.next_call().await);
        assert_eq!(call.method, method);
        call.send(b"read");
        call.end(0, "");
        assert_eq!(reply(response).await.unwrap(), "read");
    }
}

#[tokio::test]
async fn a_streamed_request_is_cancelled_when_the_lease_lapses() {
    let mut fixture = Fixture::new();
    let run = fixture.configured_run().await;
    let (chunks, request) = unbounded();
    let _response = run.call_with("WriteStateBytes", streamed(request));
    let mut call = fixture.next_call().await;
    for chunk in [&b"first"[..], b"second"] {
        chunks.unbounded_send(chunk).unwrap();
        assert_eq!(next_data(&mut call.request).await, grpc::frame(chunk));
    }

    fixture.has_lease.store(false, Ordering::Relaxed);
    chunks.unbounded_send(b"third").unwrap();

    assert!(soon(call.request.frame()).await.unwrap().is_err());
}

#[tokio::test]
async fn a_process_is_reused_only_if_every_change_has_ended() {
    let mut fixture = Fixture::new();
    for (earlier, method) in CHANGES.into_iter().enumerate() {
        let run = fixture.configured_run().await;
        let (response, call) = (run.call(method), fixture.next_call().await);
        call.send(b"completed");
        call.end(0, "");
        reply(response).await.unwrap();
        run.session.close().await;

        let run = fixture.configured_run().await;
        assert_eq!(fixture.providers_started(), earlier + 1, "{method}");
        let (response, call) = (run.call(method), fixture.next_call().await);
        call.send(b"progress");
        next_data(soon(response).await.unwrap().body_mut()).await;
        run.session.close().await;
    }
    fixture.configured_run().await;
    assert_eq!(fixture.providers_started(), CHANGES.len() + 1);
}

#[tokio::test]
async fn reads_changes_and_actions_wait_for_the_rate_limit() {
    let mut fixture = Fixture::new();
    let run = fixture.configured_run().await;
    for method in ["ReadResource", "PlanResourceChange", "ApplyResourceChange", "InvokeAction"] {
        let _response = run.call(method);
        fixture.next_call().await;
    }
    let expected = [false, true, true].map(|changes| ("aws_x".to_owned(), changes));
    assert_eq!(*fixture.rate_limited.lock().unwrap(), expected);
}

#[tokio::test]
async fn a_process_has_the_token_of_the_run_that_holds_it_and_no_other() {
    let fixture = Fixture::new();
    fixture.run_in("prod").await.end().await;
    assert_eq!(fixture.tokens(), [""]);

    let (dev, prod) = (fixture.run_in("dev").await, fixture.run_in("prod").await);
    assert_eq!(fixture.tokens(), ["dev", "prod"]);

    dev.end().await;
    prod.end().await;
    let _prod = fixture.run_in("prod").await;
    assert_eq!(fixture.tokens(), ["", "prod"]);
}

#[tokio::test]
async fn a_process_passes_to_no_other_environment_and_not_with_a_change_in_flight() {
    let mut fixture = Fixture::new();
    fixture.configured_run().await.end().await;
    let prod = fixture.run_in("prod").await;
    let (_response, _call) = (prod.call("ApplyResourceChange"), fixture.next_call().await);
    prod.session.close().await;

    fixture.run_in("dev").await.end().await;
    let elsewhere = Environment::default().with("AWS_REGION", "eu-west-2");
    let _run =
        fixture.run_with(elsewhere.with_exchangeable_token(Secret::new("eu".to_owned()))).await;

    assert_eq!(fixture.tokens(), ["", "", "", "eu"]);
}

#[tokio::test]
async fn a_process_that_an_earlier_run_can_still_reach_passes_to_no_other_account() {
    let fixture = Fixture::new();
    let credentials =
        |it: &str| Environment::default().with_exchangeable_token(Secret::new(it.to_owned()));
    let data = Arc::new(DataDir::open(fixture.folder.path()).unwrap());
    let pool = Pool::new(&Settings::default(), &fixture.folder.path().join("provider"), data);
    let prod = pool.take(&credentials("prod"), None).await.unwrap();
    let _late_call = prod.provider.clone();
    pool.give_back(prod);

    let _dev = pool.take(&credentials("dev"), None).await.unwrap();

    assert_eq!(fixture.tokens(), ["", "dev"]);
}
