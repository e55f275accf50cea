//! The worker's own files and servers, from which a module's code is kept.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;

use reqwest::Url;
use tfleet_sandbox::Endpoint;

use super::Config;

/// The variables that name a file with the worker's credentials.
const FILES: [&str; 5] = [
    "AWS_CONFIG_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
];
/// The variables that name a server with them.
const SERVERS: [&str; 4] = [
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT",
    "GCE_METADATA_HOST",
    "IDENTITY_ENDPOINT",
];
/// RabbitMQ's management API can publish too.
const MANAGEMENT_PORTS: [u16; 2] = [15671, 15672];

impl Config {
    pub(super) fn private_files(&self) -> Vec<PathBuf> {
        let bucket =
            self.state.url.as_deref().and_then(|url| Url::parse(url).ok()?.to_file_path().ok());
        let tokens = [&self.vault.token_file, &self.consul.token_file].map(Clone::clone);
        let own =
            [Some(self.worker.data_folder()), Some(self.token_file()), env::home_dir(), bucket];
        let named = FILES.into_iter().filter_map(env::var_os).map(PathBuf::from);
        own.into_iter()
            .chain(tokens)
            .flatten()
            .chain(named)
            .chain(self.metadata.files().cloned())
            .collect()
    }

    pub(super) fn private_servers(&self) -> Vec<Endpoint> {
        let brokers = [&self.broker.url].into_iter().chain(&self.broker.fallback_urls);
        let mut all = Vec::from_iter(brokers.filter_map(|url| endpoint(url.expose())));
        let management =
            |broker: Endpoint| MANAGEMENT_PORTS.map(|port| Endpoint { port, ..broker.clone() });
        all.extend(all.clone().into_iter().flat_map(management));

        let redis =
            [&self.redis.url].into_iter().chain(&self.redis.sentinels).map(|url| url.expose());
        let agents =
            [&self.vault, &self.consul].into_iter().filter(|it| !it.has_token()).map(|it| &it.url);
        let others = [&self.http.public_url, &self.api.url, &self.worker.api_address]
            .into_iter()
            .chain(agents)
            .flatten();
        all.extend(redis.chain(others.map(String::as_str)).filter_map(endpoint));
        all.extend(SERVERS.into_iter().filter_map(|name| endpoint(&env::var(name).ok()?)));

        let listening = |it: SocketAddr| Endpoint { host: it.ip().to_string(), port: it.port() };
        all.extend([self.http.listen].into_iter().chain(self.worker.listen).map(listening));
        all
    }
}

fn endpoint(text: &str) -> Option<Endpoint> {
    let url =
        if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) }
            .ok()?;
    let usual = match url.scheme() {
        "amqp" => 5672,
        "amqps" => 5671,
        "http" => 80,
        "https" => 443,
        _ => 6379,
    };
    Some(Endpoint {
        host: url.host_str().unwrap_or("localhost").to_owned(),
        port: url.port().unwrap_or(usual),
    })
}
