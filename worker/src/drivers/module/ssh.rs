//! Waiting until a cluster's machines answer on SSH.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};

const AT_ONCE: usize = 128;
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(1);
const MAX_GREETING_BYTES: u64 = 8192;
const HOSTS_NAMED: usize = 20;

#[derive(Deserialize)]
struct Endpoint {
    address: String,
    port: u16,
}

/// `hosts` is the cluster's output of that name. The error names those that did not answer.
pub(super) async fn wait_for_ssh(hosts: &Value, wait: Duration) -> Result<(), String> {
    let hosts = BTreeMap::<String, Endpoint>::deserialize(hosts)
        .map_err(|_| "not every machine has an address")?;
    let mut silent: BTreeMap<_, _> = hosts.iter().collect();
    let poll = async {
        loop {
            let tries = Vec::from_iter(silent.clone().into_iter().map(try_once));
            let mut tries = stream::iter(tries).buffer_unordered(AT_ONCE);
            while let Some(answered) = tries.next().await {
                answered.map(|name| silent.remove(name));
            }
            if silent.is_empty() {
                return;
            }
            sleep(PAUSE).await;
        }
    };
    timeout_at(Instant::now() + wait, poll).await.map_err(|_| {
        let names = silent.iter().map(|(name, it)| format!("{name} ({}:{})", it.address, it.port));
        let more = silent.len().checked_sub(HOSTS_NAMED).filter(|more| *more > 0);
        let names: Vec<_> =
            names.take(HOSTS_NAMED).chain(more.map(|it| format!("{it} more"))).collect();
        format!("no answer within {} s from {}", wait.as_secs(), names.join(", "))
    })
}

/// A port that is open proves nothing, since a proxy's is. A server may say other lines first.
async fn try_once<'a>((name, endpoint): (&'a String, &Endpoint)) -> Option<&'a String> {
    let greeting = async {
        let stream = TcpStream::connect((endpoint.address.as_str(), endpoint.port)).await.ok()?;
        let mut lines = BufReader::new(stream.take(MAX_GREETING_BYTES)).lines();
        while !lines.next_line().await.ok()??.starts_with("SSH-") {}
        Some(name)
    };
    timeout(GREETING_TIMEOUT, greeting).await.ok()?
}
