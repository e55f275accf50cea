//! A fleet of one account and one worker, which a test steps through.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tfleet_bucket::Bucket;
use tfleet_ledger::{AcceptedEvent, Claim, Lease, PlanState};
use tfleet_schemas::{
    AuditAction, ChangeRequest, Mode, Moment, Outcome, PlanId, Reason, Redactor, Request, Resource,
    ValidationContext, Work, parse_deletion,
};
use tfleet_terraform::Policy;
use tfleet_testing::{LONG, TestLedger, audit, new_run_id};
use tokio_util::sync::CancellationToken;

use super::cloud::{Cloud, Script};
use crate::aws::{Aws, CredentialServer};
use crate::context::{RunContext, Timings};
use crate::drivers::GeneratedDriver;
use crate::lease::LeaseGuard;
use crate::run::{self, RunOutcome};
use crate::service::{Maintenance, completion, request};
use crate::settings::Settings;
use crate::testing::{account, moment};
use crate::workspace::Workspace;

pub(super) const STACK: &str = "prod/iam";

pub(super) struct Fleet {
    ledger: TestLedger,
    pub(super) workspace: Workspace,
    credentials: CredentialServer,
    pub(super) cloud: Cloud,
    /// The time by which runs judge expiries and freezes.
    pub(super) now: Moment,
    events: usize,
    _folder: TempDir,
}

impl Fleet {
    /// `rules` are keys of the account's table.
    pub(super) async fn under(rules: Value) -> Self {
        let (ledger, folder) = (TestLedger::start().await, tempfile::tempdir().unwrap());
        let url = Some(format!("file://{}/bucket", folder.path().display()));
        let bucket = Bucket::open(
            &tfleet_bucket::Settings { url, ..Default::default() },
            Default::default(),
        );
        let settings = Settings {
            data_dir: Some(folder.path().join("data")),
            retry_initial: Duration::ZERO,
            retry_max: Duration::ZERO,
            ..Settings::default()
        };
        let accounts = [("prod".parse().unwrap(), account(rules))].into();
        let workspace =
            Workspace::open(settings, accounts, bucket.unwrap(), &Aws::unconfigured()).unwrap();
        let credentials = credentials(&workspace).await;
        let (cloud, now) = (Cloud::default(), moment("2030-01-01"));
        Self { ledger, workspace, credentials, cloud, now, events: 0, _folder: folder }
    }

    pub(super) async fn reconfigure(&mut self, rules: Value) {
        self.workspace.accounts = [("prod".parse().unwrap(), account(rules))].into();
        self.credentials = credentials(&self.workspace).await;
    }

    /// Accepts an event, and gives its id. Nothing runs yet.
    pub(super) async fn submit(&mut self, request: ChangeRequest) -> String {
        let id = self.new_event_id();
        self.send(&id, request).await;
        id
    }

    pub(super) async fn ask(&mut self, mode: Mode) -> String {
        let id = self.new_event_id();
        self.ask_for(mode, &id, &[STACK]).await;
        id
    }

    /// Accepts an event, does all the work that is due, and gives the event's result.
    pub(super) async fn run(&mut self, request: ChangeRequest) -> Outcome {
        let id = self.submit(request).await;
        self.result(&id).await
    }

    pub(super) async fn dry_run(&mut self, request: ChangeRequest) -> Outcome {
        let id = self.new_event_id();
        let event = AcceptedEvent { dry_run: true, ..self.accept(&id, &request).await };
        assert!(self.store(&event, &Default::default()).await);
        self.result(&id).await
    }

    pub(super) async fn check(&mut self, mode: Mode) -> Outcome {
        let id = self.ask(mode).await;
        self.result(&id).await
    }

    /// Does all the work that is due, and gives the event's latest result.
    pub(super) async fn result(&self, event: &str) -> Outcome {
        self.work().await;
        self.outcomes(event).await.remove(STACK).unwrap()
    }

    pub(super) async fn decide(&self, plan: &PlanId, state: PlanState) {
        let action =
            if state == PlanState::Approved { AuditAction::Approve } else { AuditAction::Reject };
        self.decide_plan(plan, state, &audit("sre", action)).await.unwrap();
    }

    /// Runs the stack until it is idle.
    pub(super) async fn work(&self) {
        while self.step().await {}
    }

    /// Makes one run, and tells whether there was one to make.
    pub(super) async fn step(&self) -> bool {
        let Some(work) = self.offer().await.pop() else { return false };
        self.run_once(work).await;
        true
    }

    pub(super) async fn lose_redis(&self) {
        self.flush();
        Maintenance::new(self.workspace.clone(), self.ledger.clone()).rebuild().await.unwrap();
    }

    /// The names of the users that the cloud has.
    pub(super) fn users(&self) -> Vec<String> {
        let cloud = self.cloud.lock();
        let users = cloud.objects.keys().filter(|it| it.resource_type() == "aws_iam_user");
        users.map(|it| it.local_name().to_owned()).collect()
    }

    /// A user's tag `team`, as the cloud has it.
    pub(super) fn team(&self, user: &str) -> Value {
        self.cloud.lock().objects[&address(user)]["tags"]["team"].clone()
    }

    pub(super) fn set_team_by_hand(&self, user: &str, team: &str) {
        if let Some(object) = self.cloud.lock().objects.get_mut(&address(user)) {
            object["tags"]["team"] = team.into();
        }
    }

    async fn run_once(&self, work: Work) {
        let lease = Lease { work, run: new_run_id(), ttl: LONG };
        self.restore_stops(&self.workspace.bucket).await.unwrap();
        let Some(mut claim) = self.claim(&lease).await.unwrap() else { return };
        request::clear_rejections(&mut claim);
        let lease_guard =
            LeaseGuard::start(self.ledger.clone(), lease.clone(), Instant::now().into());
        let script = Script { cloud: self.cloud.clone(), ..Script::default() };
        match script.crashed.run_until_cancelled(self.pipeline(&claim, &lease_guard, &script)).await
        {
            Some(outcome) => {
                let settings = &self.workspace.settings;
                let completion =
                    completion::complete(&lease.work, &claim, outcome, settings, self.now);
                self.complete(&lease, &completion).await.unwrap().unwrap();
            }
            None => {
                self.unlock(&lease).await.unwrap();
                self.reclaim().await.unwrap();
            }
        }
    }

    async fn pipeline(
        &self,
        claim: &Claim,
        lease_guard: &LeaseGuard,
        script: &Script,
    ) -> RunOutcome {
        let never = &CancellationToken::new();
        let request = &request::build(claim, lease_guard, never, never, Arc::new(|_| {}), &|_| {});
        let cx = RunContext {
            request,
            workspace: &self.workspace,
            credentials: &self.credentials,
            terraform_settings: &Default::default(),
            policy: &Policy::default(),
            aws: self.credentials.client(&request.stack.account).unwrap(),
            now: self.now,
            redactor: Redactor::default(),
            timings: Timings::default(),
            stored: Default::default(),
        };
        let driver = GeneratedDriver::new(&cx, script, Box::new(self.cloud.clone()));
        let mut outcome = Box::pin(run::run(&cx, driver)).await;
        outcome.finish(&cx.redactor);
        outcome
    }

    fn new_event_id(&mut self) -> String {
        self.events += 1;
        format!("event-{}", self.events)
    }
}

impl Deref for Fleet {
    type Target = TestLedger;

    fn deref(&self) -> &TestLedger {
        &self.ledger
    }
}

/// No run of these tests asks it for credentials.
async fn credentials(Workspace { accounts, settings, data, .. }: &Workspace) -> CredentialServer {
    CredentialServer::open(&Aws::unconfigured(), accounts, settings, data, None).await.unwrap()
}

/// A user in prod. `spec` may also have `protect`, and its `access` is the keys of the one entry.
pub(super) fn put(name: &str, mut spec: Value) -> ChangeRequest {
    spec["access"]["account"] = "prod".into();
    spec["access"] = json!([spec["access"]]);
    let protect = spec.as_object_mut().unwrap().remove("protect");
    let user = json!({"kind": "iam_user", "name": name, "protect": protect, "spec": spec});
    ChangeRequest::from(&serde_json::from_value::<Resource>(user).unwrap())
}

pub(super) fn in_team(name: &str, team: &str) -> ChangeRequest {
    put(name, json!({"tags": {"team": team}}))
}

pub(super) fn forget(name: &str) -> ChangeRequest {
    let data = json!({"kind": "iam_user", "name": name, "forget": true});
    Request::Delete(parse_deletion(&data, ValidationContext::default()).unwrap())
        .requests()
        .remove(0)
}

pub(super) fn address(user: &str) -> tfleet_schemas::Address {
    tfleet_schemas::Address::new("aws_iam_user", user)
}

pub(super) fn plan_of(outcome: &Outcome, reason: Reason) -> PlanId {
    assert_eq!(outcome.verdict.reason, reason, "{}", outcome.verdict.message);
    outcome.verdict.plan_id.clone().unwrap()
}
