//! Credentials for what is not the AWS SDK: a state's bucket, and terraform's download of a source.

use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use tfleet_bucket::AwsAccess;
use tfleet_schemas::{Account, Redactor};
use tfleet_terraform::Environment;

use super::account::AccountClient;
use super::environment::Aws;
use crate::settings::Settings;

impl Aws {
    pub(crate) fn for_bucket_as(&self, account: &Account, settings: &Settings) -> AwsAccess {
        let client = AccountClient::new(self, account, settings, None);
        AwsAccess { credentials: Some(SharedCredentialsProvider::new(client)), ..self.for_bucket() }
    }

    /// The worker's own, if it has any.
    pub(crate) async fn for_download(&self, redactor: &Redactor) -> Environment {
        let Some(chain) = self.0.credentials_provider() else { return Environment::default() };
        let Ok(keys) = chain.provide_credentials().await else { return Environment::default() };
        let secrets = [
            ("AWS_SECRET_ACCESS_KEY", Some(keys.secret_access_key())),
            ("AWS_SESSION_TOKEN", keys.session_token()),
        ];
        let mut environment =
            Environment::default().with("AWS_ACCESS_KEY_ID", keys.access_key_id());
        for (name, value) in secrets.into_iter().filter_map(|(name, it)| Some((name, it?))) {
            redactor.learn_text(value);
            environment = environment.with(name, value);
        }
        environment
    }
}

impl ProvideCredentials for AccountClient {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let found = self.credentials().await;
            found.map(|(credentials, _)| credentials).map_err(CredentialsError::provider_error)
        })
    }
}
