//! Builds the HTTP clients whose requests carry a token, so that the token reaches only its server.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A server, and how far to trust the way to it.
#[derive(Debug, Clone, Copy)]
pub struct Server<'a> {
    pub url: &'a str,
    /// Certificate authorities to trust besides the system's.
    pub ca_file: Option<&'a Path>,
    /// Whether another host may be called over plain HTTP.
    pub allow_http: bool,
    pub timeout: Duration,
}

/// No message quotes the URL, which may hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("url must be an http:// or https:// address")]
    Url,
    #[error(
        "url is plain HTTP to another host, which would show its token to the network: use https://, or set allow_http = true"
    )]
    PlainHttp,
    #[error("ca_file {} cannot be read: {cause}", path.display())]
    CaFile { path: PathBuf, cause: std::io::Error },
    #[error("url cannot be used, since TLS cannot be set up: {0}")]
    Tls(#[from] reqwest::Error),
}

impl Server<'_> {
    /// A client for this server alone. It follows no redirect, and reaches loopback with no proxy.
    pub fn client(self) -> Result<Client, Error> {
        let url: Url = self.url.parse().map_err(|_| Error::Url)?;
        let is_local = url.host_str().is_some_and(is_loopback);
        let mut client = Client::builder().redirect(Policy::none());
        if is_local {
            client = client.no_proxy();
        }
        client = match (url.scheme(), self.ca_file) {
            ("https", None) => client,
            ("https", Some(path)) => {
                let unreadable = |cause| Error::CaFile { path: path.to_owned(), cause };
                let bundle = std::fs::read_to_string(path).map_err(unreadable)?;
                let bundle = bundle.trim_start_matches('\u{feff}').as_bytes();
                client.tls_certs_merge(Certificate::from_pem_bundle(bundle)?)
            }
            // Reading the system's certificates is most of what a client costs.
            ("http", _) if is_local => client.tls_certs_only([]),
            ("http", _) if self.allow_http => client,
            ("http", _) => return Err(Error::PlainHttp),
            _ => return Err(Error::Url),
        };
        Ok(client.connect_timeout(CONNECT_TIMEOUT).timeout(self.timeout).build()?)
    }
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|it| it.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_goes_only_to_loopback() {
        let client =
            |url| Server { url, ca_file: None, allow_http: false, timeout: Duration::MAX }.client();
        for url in ["http://127.0.0.1:1", "http://[::1]", "HTTP://LocalHost"] {
            assert!(client(url).is_ok(), "{url}");
        }
        for url in ["http://vault.example.org", "http://127.0.0.1.example.org", "http://192.0.2.1"]
        {
            assert!(matches!(client(url), Err(Error::PlainHttp)), "{url}");
        }
    }
}
