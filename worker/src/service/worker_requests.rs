//! Serves the API's requests that need terraform's state, which a dispatcher never touches.

use serde_json::json;
use tfleet_ledger::{TakenRequest, WorkerRequest, WorkerResponse};
use tfleet_schemas::Reason;

use super::Worker;
use crate::error::Failure;

impl Worker {
    pub(super) async fn serve_requests(&self) -> Result<(), Failure> {
        while let Some(TakenRequest { id, actor, request }) =
            self.ledger.take_worker_request().await?
        {
            let response = async { self.serve_request(request?, &actor).await }.await;
            let response = response.unwrap_or_else(|failure| match failure.reason {
                Reason::NotFound => WorkerResponse::NotFound(failure.message),
                _ => WorkerResponse::Failed(failure.message),
            });
            self.ledger.answer_worker_request(&id, &response).await?;
        }
        Ok(())
    }

    async fn serve_request(
        &self,
        request: WorkerRequest,
        actor: &str,
    ) -> Result<WorkerResponse, Failure> {
        let runner = self.runner();
        let workspace = &runner.workspace;
        let answer = match request {
            WorkerRequest::Rebuild => {
                let rebuilt = self.maintenance().rebuild().await?;
                let skipped: Vec<_> = rebuilt.skipped.iter().map(ToString::to_string).collect();
                json!({"stacks": rebuilt.stacks, "skipped": skipped})
            }
            WorkerRequest::SaveStops => json!(self.ledger.save_stops(&workspace.bucket).await?),
            WorkerRequest::ListStates { stack } => {
                json!(workspace.files(&stack)?.versions().await?)
            }
            WorkerRequest::ShowConfiguration { stack } => {
                match workspace.configuration(&stack, &runner.terraform_settings).await? {
                    Some(configuration) => json!(configuration.to_json(&Default::default())),
                    None => {
                        return Ok(WorkerResponse::NotFound(format!("{stack} has never been run")));
                    }
                }
            }
            WorkerRequest::ShowModule { stack } => json!(workspace.view(&stack).await?),
            WorkerRequest::RestoreState { stack, version } => {
                self.maintenance().restore_version(&stack, &version, actor).await?;
                json!({})
            }
            WorkerRequest::FetchCredentials { user, account } => {
                json!(workspace.credentials(&user, account.as_ref()).await?)
            }
        };
        Ok(WorkerResponse::Done(answer))
    }
}
