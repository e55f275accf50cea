//! Signed requests to EC2 and RAM. The SDK's crate for EC2 would double the time that tfleet takes
//! to build, for a dozen calls that only read.

use std::sync::LazyLock;
use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use serde::Deserialize;
use tfleet_schemas::{Reason, Region};

use super::{Access, CALL_TIMEOUT, refused, unreachable};
use crate::Failure;

static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let bundle = std::env::var_os("AWS_CA_BUNDLE").and_then(|path| std::fs::read(path).ok());
    let trusted = reqwest::Certificate::from_pem_bundle(&bundle.unwrap_or_default())?;
    reqwest::Client::builder().timeout(CALL_TIMEOUT).tls_certs_merge(trusted).build()
});

pub(super) struct Request<'a> {
    pub(super) service: &'static str,
    pub(super) region: &'a Region,
    pub(super) action: &'a str,
    pub(super) path: String,
    pub(super) content_type: &'static str,
    pub(super) body: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Complaint {
    code: String,
    #[serde(alias = "message")]
    message: String,
}

impl Access {
    /// Gives the body of a successful answer.
    pub(super) async fn post(&self, request: Request<'_>) -> Result<String, Failure> {
        let Request { service, region, action, path, content_type, body } = request;
        let doing = format!("answer {action} in account {}", self.account.id);
        let url = self.base_url(service, region) + &path;

        let identity = self.credentials().await?.0.into();
        let signed = || {
            let params =
                SigningParams::builder().identity(&identity).region(region.as_str()).name(service);
            let params =
                params.time(SystemTime::now()).settings(SigningSettings::default()).build().ok()?;
            let headers = [("content-type", content_type)].into_iter();
            let signable = SignableRequest::new(
                "POST",
                &url,
                headers.clone(),
                SignableBody::Bytes(body.as_bytes()),
            )
            .ok()?;
            let signature = sign(signable, &params.into()).ok()?.into_parts().0;
            let post = CLIENT.as_ref().ok()?.post(&url).body(body.clone());
            Some(
                headers
                    .chain(signature.headers())
                    .fold(post, |post, (name, value)| post.header(name, value)),
            )
        };
        let response = signed()
            .ok_or_else(|| unreachable(&doing))?
            .send()
            .await
            .map_err(|_| unreachable(&doing))?;

        let (status, kind) =
            (response.status(), response.headers().get("x-amzn-errortype").cloned());
        let text = response.text().await.map_err(|_| unreachable(&doing))?;
        if status.is_success() {
            return Ok(text);
        }
        let Complaint { code, message } = complaint(&text);
        let code =
            kind.as_ref().and_then(|kind| kind.to_str().ok()?.split(':').next()).unwrap_or(&code);
        Err(refused(&doing, Reason::BadCredentials, status.as_u16(), code, &message))
    }

    fn base_url(&self, service: &str, region: &Region) -> String {
        let own = std::env::var(format!("AWS_ENDPOINT_URL_{}", service.to_uppercase())).ok();
        let domain = match region.partition() {
            "aws-cn" => "amazonaws.com.cn",
            "aws-eusc" => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        match own.as_deref().or(self.endpoint()) {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => format!("https://{service}.{region}.{domain}"),
        }
    }
}

/// RAM's errors are JSON, and EC2's are XML.
fn complaint(body: &str) -> Complaint {
    let xml = || quick_xml::de::from_str(&body[body.find("<Error>")?..]).ok();
    serde_json::from_str(body).ok().or_else(xml).unwrap_or_default()
}
