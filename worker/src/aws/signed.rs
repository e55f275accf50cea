//! Signed requests to EC2. The SDK's crate for EC2 would double the time that tfleet takes
//! to build, for a dozen calls that only read.

use std::sync::LazyLock;
use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use serde::Deserialize;
use tfleet_schemas::{Reason, Region};

use super::account::AccountClient;
use super::environment::CALL_TIMEOUT;
use super::label::RunLabel;
use super::sdk::is_read;
use crate::error::Failure;

static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let bundle = std::env::var_os("AWS_CA_BUNDLE").and_then(|path| std::fs::read(path).ok());
    let trusted = reqwest::Certificate::from_pem_bundle(&bundle.unwrap_or_default())?;
    reqwest::Client::builder().timeout(CALL_TIMEOUT).tls_certs_merge(trusted).build()
});

const SERVICE: &str = "ec2";
const CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

/// A call to EC2 that only reads.
pub(crate) struct Query<'a> {
    pub(crate) region: &'a Region,
    pub(crate) action: &'a str,
    /// The other parameters, form-encoded.
    pub(crate) parameters: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ErrorBody {
    code: String,
    message: String,
}

impl AccountClient {
    /// Gives the body of a successful answer.
    pub(crate) async fn query_ec2(&self, query: Query<'_>) -> Result<String, Failure> {
        let Query { region, action, parameters } = query;
        assert!(is_read(action), "{action} would change something, and has no permission to");
        let body = format!("Action={action}&{parameters}");
        let doing = format!("answer {action} in account {}", self.account.id);
        let url = self.base_url(region) + "/";
        let identity = self.credentials().await?.0.into();
        let signed = || {
            let params =
                SigningParams::builder().identity(&identity).region(region.as_str()).name(SERVICE);
            let params =
                params.time(SystemTime::now()).settings(SigningSettings::default()).build().ok()?;
            let headers = [("content-type", CONTENT_TYPE)].into_iter();
            let signable = SignableRequest::new(
                "POST",
                &url,
                headers.clone(),
                SignableBody::Bytes(body.as_bytes()),
            )
            .ok()?;
            let signature = sign(signable, &params.into()).ok()?.into_parts().0;
            let post = CLIENT.as_ref().ok()?.post(&url).body(body.clone());
            let post = post.header("user-agent", RunLabel::current().after("tfleet"));
            Some(
                headers
                    .chain(signature.headers())
                    .fold(post, |post, (name, value)| post.header(name, value)),
            )
        };
        let response = signed()
            .ok_or_else(|| Failure::aws_unreachable(&doing))?
            .send()
            .await
            .map_err(|_| Failure::aws_unreachable(&doing))?;

        let status = response.status();
        let text = response.text().await.map_err(|_| Failure::aws_unreachable(&doing))?;
        if status.is_success() {
            return Ok(text);
        }
        let error = text.find("<Error>").and_then(|at| quick_xml::de::from_str(&text[at..]).ok());
        let ErrorBody { code, message } = error.unwrap_or_default();
        Err(Failure::of_aws(&doing, Reason::AwsRefused, status.as_u16(), &code, &message))
    }

    fn base_url(&self, region: &Region) -> String {
        let own = std::env::var("AWS_ENDPOINT_URL_EC2").ok();
        match own.as_deref().or(self.endpoint()) {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => format!("https://{}", region.host(SERVICE, self.uses_fips())),
        }
    }
}
