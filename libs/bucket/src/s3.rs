//! An S3 client that uses the same credentials as the rest of tfleet.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::client::{HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};
use tfleet_schemas::Region;
use tokio::sync::Mutex;

use crate::Settings;

/// Credentials are fetched again this long before they expire, and this often if they never do.
const REFRESH: Duration = Duration::from_mins(5);
const REGION_TIMEOUT: Duration = Duration::from_secs(5);

/// What the standard AWS chain found. object_store's own chain knows no profiles and no SSO.
#[derive(Debug, Clone, Default)]
pub struct AwsAccess {
    pub credentials: Option<SharedCredentialsProvider>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    /// For DynamoDB.
    pub table_endpoint: Option<String>,
    pub uses_fips: bool,
}

pub(crate) fn client(
    bucket: &str,
    settings: &Settings,
    aws: &AwsAccess,
) -> object_store::Result<AmazonS3> {
    let region = settings.region.as_deref().unwrap_or(aws.region());
    let (endpoint, is_virtual_hosted) = aws.endpoint_of(bucket, region);
    let builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region)
        .with_endpoint(endpoint)
        .with_virtual_hosted_style_request(is_virtual_hosted)
        .with_client_options(aws.options(settings.timeout))
        // A run has retries of its own, and checks its lease between them.
        .with_retry(RetryConfig {
            max_retries: 2,
            retry_timeout: settings.timeout,
            ..Default::default()
        })
        .with_disable_bulk_delete(true)
        .with_credentials(Chain::of(aws));
    match &settings.kms_key_id {
        Some(key) => builder.with_sse_kms_encryption(key),
        None if settings.encrypt => {
            builder.with_config("aws_server_side_encryption".parse()?, "AES256")
        }
        None => builder,
    }
    .build()
}

/// S3 names a bucket's region in its answer to anyone, in any region of the partition.
pub(crate) async fn region_of(bucket: &str, aws: &AwsAccess) -> Option<String> {
    let url = match aws.endpoint_of(bucket, aws.region()) {
        (endpoint, true) => endpoint,
        (endpoint, false) => format!("{endpoint}/{bucket}"),
    };
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    (*request.method_mut(), *request.uri_mut()) = ("HEAD".parse().ok()?, url.parse().ok()?);
    let client = ReqwestConnector::default().connect(&aws.options(REGION_TIMEOUT)).ok()?;
    let response = client.execute(request).await.ok()?;
    Some(response.headers().get("x-amz-bucket-region")?.to_str().ok()?.to_owned())
}

impl AwsAccess {
    pub(crate) fn region(&self) -> &str {
        self.region.as_deref().unwrap_or("us-east-1")
    }

    /// With whether the URL has the bucket's name in it, which S3's FIPS endpoints demand.
    fn endpoint_of(&self, bucket: &str, region: &str) -> (String, bool) {
        let host = region.parse().map(|it: Region| it.host("s3", self.uses_fips));
        match (&self.endpoint, host.unwrap_or_else(|_| format!("s3.{region}.amazonaws.com"))) {
            (Some(endpoint), _) => (endpoint.trim_end_matches('/').to_owned(), false),
            (None, host) if self.uses_fips => (format!("https://{bucket}.{host}"), true),
            (None, host) => (format!("https://{host}"), false),
        }
    }

    pub(crate) fn options(&self, timeout: Duration) -> ClientOptions {
        ClientOptions::new().with_timeout(timeout).with_allow_http(self.endpoint.is_some())
    }
}

#[derive(Debug)]
pub(crate) struct Chain {
    provider: Option<SharedCredentialsProvider>,
    /// With the time until which they are used.
    cached: Mutex<Option<(Credentials, SystemTime)>>,
}

impl Chain {
    pub(crate) fn of(aws: &AwsAccess) -> Arc<Self> {
        Arc::new(Self { provider: aws.credentials.clone(), cached: Mutex::default() })
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Chain {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let missing = || object_store::Error::Generic {
            store: "S3",
            source: "no AWS credentials were found".into(),
        };
        let now = SystemTime::now();
        let mut cached = self.cached.lock().await;
        let (credentials, _) = match cached.take().filter(|(_, until)| now < *until) {
            Some(fresh) => cached.insert(fresh),
            None => {
                let provider = self.provider.as_ref().ok_or_else(missing)?;
                let credentials = provider.provide_credentials().await.map_err(|_| missing())?;
                let until = credentials.expiry().map_or(now + REFRESH, |expiry| expiry - REFRESH);
                cached.insert((credentials, until))
            }
        };
        Ok(Arc::new(AwsCredential {
            key_id: credentials.access_key_id().to_owned(),
            secret_key: credentials.secret_access_key().to_owned(),
            token: credentials.session_token().map(str::to_owned),
        }))
    }
}
