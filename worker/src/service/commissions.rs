//! What the API offers and a dispatcher cannot do, since it never touches terraform's state.

use serde_json::json;
use tfleet_ledger::{WorkerRequest, WorkerResponse};
use tfleet_schemas::Reason;
use tfleet_terraform::State;

use super::Worker;
use crate::Failure;

impl Worker {
    pub(super) async fn run_commissions(&self) -> Result<(), Failure> {
        while let Some((id, commission)) = self.ledger.take_worker_request().await? {
            let outcome = async { self.run_commission(commission?).await }.await;
            let outcome = outcome.unwrap_or_else(|failure| match failure.reason {
                Reason::NotFound => WorkerResponse::NotFound(failure.message),
                _ => WorkerResponse::Failed(failure.message),
            });
            self.ledger.answer_worker_request(&id, &outcome).await?;
        }
        Ok(())
    }

    async fn run_commission(&self, commission: WorkerRequest) -> Result<WorkerResponse, Failure> {
        let runner = self.runner();
        let site = &runner.site;
        let answer = match commission {
            WorkerRequest::Rebuild => {
                let rebuilt = self.maintenance().rebuild().await?;
                let skipped: Vec<_> = rebuilt.skipped.iter().map(ToString::to_string).collect();
                json!({"stacks": rebuilt.stacks, "skipped": skipped})
            }
            WorkerRequest::ListStates { stack } => json!(site.files(&stack)?.versions().await?),
            WorkerRequest::ShowConfiguration { stack } => {
                match site.configuration(&stack, &runner.terraform_settings).await? {
                    Some(configuration) => json!(configuration.to_json(&Default::default())),
                    None => {
                        return Ok(WorkerResponse::NotFound(format!("{stack} has never been run")));
                    }
                }
            }
            WorkerRequest::ShowModule { stack } => json!(site.view(&stack).await?),
            WorkerRequest::RestoreState { stack, version } => {
                let Some(old) = site.files(&stack)?.read_version(&version).await? else {
                    return Ok(WorkerResponse::NotFound(format!(
                        "{stack} has no version {version}"
                    )));
                };
                self.maintenance().restore_state(&stack, &State::parse(old)?).await?;
                json!({})
            }
            WorkerRequest::FetchCredentials { user, account } => {
                json!(site.credentials(&user, account.as_ref()).await?)
            }
        };
        Ok(WorkerResponse::Done(answer))
    }
}
