//! The DynamoDB table of terraform's S3 backend: a state's lock, and its digest.

use std::sync::Arc;

use md5::{Digest, Md5};
use object_store::CredentialProvider;
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector};
use serde_json::{Value, json};
use tfleet_schemas::Region;

use crate::s3::Chain;
use crate::{AwsAccess, Error, Settings};

const SERVICE: &str = "dynamodb";

#[derive(Debug, Clone)]
pub(crate) struct LockTable {
    pub(crate) name: String,
    endpoint: String,
    region: String,
    client: HttpClient,
    credentials: Arc<Chain>,
}

impl LockTable {
    pub(crate) fn new(name: &str, settings: &Settings, aws: &AwsAccess) -> Result<Self, Error> {
        let region = settings.region.as_deref().unwrap_or(aws.region()).to_owned();
        let host = region.parse::<Region>().map_err(|_| Error::Url)?.host(SERVICE, aws.uses_fips);
        let options = aws.options(settings.timeout).with_allow_http(aws.table_endpoint.is_some());
        Ok(Self {
            client: ReqwestConnector::default().connect(&options).map_err(failure(name))?,
            name: name.to_owned(),
            endpoint: aws.table_endpoint.clone().unwrap_or(format!("https://{host}")),
            region,
            credentials: Chain::of(aws),
        })
    }

    /// The text of the lock on `path`, which is `BUCKET/KEY`.
    pub(crate) async fn holder(&self, path: &str) -> Result<Option<String>, Error> {
        let found = self
            .call("GetItem", json!({"Key": {"LockID": {"S": path}}, "ConsistentRead": true}))
            .await?;
        let item = found.as_ref().and_then(|it| it.get("Item"));
        Ok(item.map(|it| it["Info"]["S"].as_str().unwrap_or_default().to_owned()))
    }

    /// Takes the lock if it is still as `expected`, and tells whether it was.
    pub(crate) async fn lock(
        &self,
        path: &str,
        lock: &str,
        expected: Option<&str>,
    ) -> Result<bool, Error> {
        let mut request = condition(expected);
        request["Item"] = json!({"LockID": {"S": path}, "Info": {"S": lock}});
        Ok(self.call("PutItem", request).await?.is_some())
    }

    pub(crate) async fn unlock(&self, path: &str, lock: &str) -> Result<(), Error> {
        let mut request = condition(Some(lock));
        request["Key"] = json!({"LockID": {"S": path}});
        self.call("DeleteItem", request).await.map(drop)
    }

    /// Terraform refuses a state that does not have the table's digest.
    pub(crate) async fn save_digest(&self, path: &str, state: &[u8]) -> Result<(), Error> {
        let digest = hex::encode(Md5::digest(state));
        let item = json!({"LockID": {"S": format!("{path}-md5")}, "Digest": {"S": digest}});
        self.call("PutItem", json!({"Item": item})).await.map(drop)
    }

    /// `None` if the request's condition does not hold.
    async fn call(&self, action: &str, mut body: Value) -> Result<Option<Value>, Error> {
        body["TableName"] = self.name.as_str().into();
        let send = async || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let mut request = HttpRequest::new(body.to_string().into());
            (*request.method_mut(), *request.uri_mut()) = ("POST".parse()?, self.endpoint.parse()?);
            let headers = request.headers_mut();
            headers.insert("content-type", "application/x-amz-json-1.0".parse()?);
            headers.insert("x-amz-target", format!("DynamoDB_20120810.{action}").parse()?);
            let credentials = self.credentials.get_credential().await?;
            AwsAuthorizer::new(&credentials, SERVICE, &self.region)
                .try_authorize(&mut request, None)?;

            let response = self.client.execute(request).await?;
            let status = response.status();
            let answer: Value =
                serde_json::from_slice(&response.into_body().bytes().await?).unwrap_or_default();
            match answer["__type"].as_str().and_then(|it| it.rsplit('#').next()) {
                _ if status.is_success() => Ok(Some(answer)),
                Some("ConditionalCheckFailedException") => Ok(None),
                code => Err(code.map_or(status.to_string(), str::to_owned).into()),
            }
        };
        send().await.map_err(|source| {
            failure(&self.name)(object_store::Error::Generic { store: "DynamoDB", source })
        })
    }
}

fn condition(expected: Option<&str>) -> Value {
    match expected {
        Some(lock) => {
            json!({"ConditionExpression": "Info = :old", "ExpressionAttributeValues": {":old": {"S": lock}}})
        }
        None => json!({"ConditionExpression": "attribute_not_exists(LockID)"}),
    }
}

fn failure(table: &str) -> impl FnOnce(object_store::Error) -> Error {
    move |cause| Error::Store { verb: "use the lock table", path: table.to_owned(), cause }
}
