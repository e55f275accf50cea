//! An S3 client that uses the same credentials as the rest of tfleet.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};
use tokio::sync::Mutex;

use crate::Settings;

/// Credentials are fetched again this long before they expire, and this often if they never do.
const REFRESH: Duration = Duration::from_mins(5);

/// What the standard AWS chain found. object_store's own chain knows no profiles and no SSO.
#[derive(Debug, Clone, Default)]
pub struct AwsAccess {
    pub credentials: Option<SharedCredentialsProvider>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
}

pub(crate) fn client(
    bucket: &str,
    settings: &Settings,
    aws: AwsAccess,
) -> object_store::Result<AmazonS3> {
    let region = settings.region.clone().or(aws.region).unwrap_or_else(|| "us-east-1".to_owned());
    let options =
        ClientOptions::new().with_timeout(settings.timeout).with_allow_http(aws.endpoint.is_some());
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region)
        .with_client_options(options)
        // A run has retries of its own, and checks its lease between them.
        .with_retry(RetryConfig {
            max_retries: 2,
            retry_timeout: settings.timeout,
            ..Default::default()
        })
        .with_disable_bulk_delete(true)
        .with_credentials(Arc::new(Chain { provider: aws.credentials, cached: Mutex::default() }));
    if let Some(endpoint) = aws.endpoint {
        builder = builder.with_endpoint(endpoint);
    }
    builder.build()
}

#[derive(Debug)]
struct Chain {
    provider: Option<SharedCredentialsProvider>,
    /// With the time until which they are used.
    cached: Mutex<Option<(Credentials, SystemTime)>>,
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
