//! A Redis server with a ledger on it, and short ways to play a dispatcher and a worker.

#![expect(clippy::unwrap_used, reason = "a panic fails the test that calls this")]

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tfleet_ledger::{
    AcceptedEvent, Claim, Completion, Debounce, EventOrigin, Health, HeldPlan, KnownEvent, Lease,
    Ledger, Next, Retention, RunVerdict, Settings, StackStatus, SyntheticResult, Waiter,
};
use tfleet_schemas::{
    Accepted, Account, Accounts, Action, AuditAction, AuditEntry, Change, ChangeRequest, Check,
    Coverage, Desired, Digest, Mode, Outcome, PlanId, Reason, ReplyBody, Report, Request, Resource,
    ResourceKey, ResourceRef, RunId, Scope, Secret, StackRef, Status, ValidationContext, Verdict,
    Version, Work, parse_deletion,
};

/// Longer than any test takes.
pub const LONG: Duration = Duration::from_hours(1);
const PREFIX: &str = "tfleet:1:";

#[derive(Debug)]
pub struct TestLedger {
    ledger: Ledger,
    client: redis::Client,
    server: Child,
    _folder: TempDir,
}

/// Claimed work, with the completion that it is going to store.
#[derive(Debug)]
pub struct Run {
    pub lease: Lease,
    pub claim: Claim,
    pub completion: Completion,
}

impl TestLedger {
    pub async fn start() -> Self {
        Self::with_retention(Retention::default()).await
    }

    pub async fn with_retention(retention: Retention) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("redis.sock");
        let mut server = Command::new("redis-server")
            .args(["--port", "0", "--save", "", "--unixsocket"])
            .arg(&socket)
            .current_dir(folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .expect("redis-server is on PATH");
        let log = BufReader::new(server.stdout.as_mut().unwrap());
        let is_ready = |line: String| line.to_lowercase().contains("ready to accept connections");
        assert!(log.lines().map_while(Result::ok).any(is_ready), "redis-server did not start");

        let url = format!("redis+unix://{}", socket.display());
        let settings = Settings { url: Secret::new(&url), timeout: LONG, ..Settings::default() };
        let ledger = Ledger::connect(&settings, retention).await.unwrap();
        Self { ledger, client: redis::Client::open(url).unwrap(), server, _folder: folder }
    }

    /// Runs a command on one of the ledger's keys.
    pub fn redis<T: redis::FromRedisValue>(&self, command: &str, key: &str, args: &[&str]) -> T {
        let mut connection = self.client.get_connection().unwrap();
        redis::cmd(command).arg(format!("{PREFIX}{key}")).arg(args).query(&mut connection).unwrap()
    }

    pub fn flush(&self) {
        redis::cmd("FLUSHALL").exec(&mut self.client.get_connection().unwrap()).unwrap();
    }

    /// The keys that never expire.
    pub fn persistent_keys(&self) -> BTreeSet<String> {
        let keys = self.redis::<Vec<String>>("KEYS", "*", &[]).into_iter();
        let names = keys.map(|key| key[PREFIX.len()..].to_owned());
        names.filter(|name| self.redis::<i64>("PTTL", name, &[]) == -1).collect()
    }

    /// What a dispatcher would store for an event.
    pub async fn accept(&self, id: &str, request: &ChangeRequest) -> AcceptedEvent {
        let key = request.id.key();
        let known = self.look_up(std::slice::from_ref(&key)).await.unwrap();
        let before = &known.resources[&key];
        let stamp = known.now.max(before.version.as_ref().map_or(0, |it| it.stamp + 1));
        let admitted = request.version.admit(before.version.as_ref()).unwrap().unwrap();
        let version = Version { stamp, ..admitted };
        let part = |stack: &StackRef| {
            (stack.clone(), Desired::from([(key.clone(), request.entry(stack, &version))]))
        };
        AcceptedEvent {
            event: Digest::of(id),
            event_id: id.to_owned(),
            dry_run: false,
            overrides_freeze: false,
            is_partial: false,
            stacks: request.placements.keys().chain(&before.stacks).map(part).collect(),
            versions: [(key, version)].into(),
            never_managed: Vec::new(),
            rollout: None,
            contents: None,
            durable: Vec::new(),
            answer: Default::default(),
            audit: vec![audit("pat", AuditAction::Put)],
        }
    }

    pub async fn store(&self, event: &AcceptedEvent, origin: &EventOrigin) -> bool {
        let known = self.look_up(&Vec::from_iter(event.versions.keys().cloned())).await.unwrap();
        let settle = Debounce { quiet: Duration::ZERO, limit: Duration::ZERO };
        self.admit(&known, event, origin, settle).await.unwrap()
    }

    pub async fn send(&self, id: &str, request: ChangeRequest) -> AcceptedEvent {
        let event = self.accept(id, &request).await;
        assert!(self.store(&event, &EventOrigin::default()).await);
        event
    }

    /// Sends an event and has a worker apply it.
    pub async fn apply(&self, id: &str, request: ChangeRequest) -> AcceptedEvent {
        let event = self.send(id, request).await;
        for work in self.offer().await {
            let run = self.claim_work(work).await.unwrap();
            self.finish(run.answering(Status::Applied, Reason::Applied)).await;
        }
        event
    }

    pub async fn ask_for_report(&self, id: &str, stacks: &[&str]) {
        self.ask_for(Mode::Report, id, stacks).await;
    }

    pub async fn ask_for(&self, mode: Mode, id: &str, stacks: &[&str]) {
        let stacks = stacks.iter().map(|name| stack(name)).collect();
        let accepted = Accepted { event_id: id.to_owned(), stacks, answer: None };
        let check = Check { mode, coverage: Coverage::ALL, scheduled: false };
        let (origin, audit) = (EventOrigin::default(), audit("pat", AuditAction::Reconcile));
        let event = (&Digest::of(id), &accepted);
        assert!(self.request_check(event, check, &origin, &audit).await.unwrap());
    }

    /// Offers all the work that is due.
    pub async fn offer(&self) -> Vec<Work> {
        self.dispatch(|_| 10).await.unwrap()
    }

    pub async fn claim_work(&self, work: Work) -> Option<Run> {
        let lease = Lease { work, run: new_run_id(), ttl: LONG };
        let claim = self.claim(&lease).await.unwrap()?;
        let completion = completion(&lease.run, &claim);
        Some(Run { lease, claim, completion })
    }

    /// Claims the only work that is due.
    pub async fn begin(&self) -> Run {
        let [work] = self.offer().await.try_into().unwrap();
        self.claim_work(work).await.unwrap()
    }

    pub async fn finish(&self, run: Run) -> RunId {
        assert!(self.complete(&run.lease, &run.completion).await.unwrap().is_some());
        run.lease.run
    }

    /// Lets a run's lease lapse, and has a dispatcher notice.
    pub async fn lose(&self, run: &Run) {
        self.unlock(&run.lease).await.unwrap();
        assert_eq!(self.reclaim().await.unwrap(), std::slice::from_ref(&run.lease.work));
    }

    /// Sends ann to prod, and has a worker hold the change as a plan.
    pub async fn hold_plan(&self) -> PlanId {
        self.send("held", user("ann", &["prod"])).await;
        let (id, mut run) = (Digest::of("plan"), self.begin().await);
        run = run.answering(Status::AwaitingApproval, Reason::ChangeNeedsApproval);
        run.completion.results.iter_mut().for_each(|(_, waiter, _)| waiter.plan = Some(id.clone()));
        let plan = HeldPlan {
            resources: [(key("ann"), 1)].into(),
            listing: vec![creation("ann")],
            sent_by: ["pat".to_owned()].into(),
            ..HeldPlan::default()
        };
        run.completion.plans.insert(id.clone(), plan);
        self.finish(run).await;
        id
    }

    /// Gives whether each stack that had work was being run.
    pub async fn cancel_prod(&self) -> Vec<bool> {
        let result = synthetic(Status::Cancelled, Reason::CancelledOnRequest);
        let audit = audit("sre", AuditAction::Cancel);
        let cancelled = self.cancel(&[stack("prod/iam")], &result, &audit).await.unwrap();
        cancelled.iter().map(|it| it.running).collect()
    }

    /// An event's latest result from each stack.
    pub async fn outcomes(&self, id: &str) -> BTreeMap<String, Outcome> {
        let known = self.find_event(&Digest::of(id), &EventOrigin::default()).await.unwrap();
        let KnownEvent::Replies(replies) = known else { panic!("{id} is {known:?}") };
        let results = replies.into_iter().filter_map(|reply| match reply.body {
            ReplyBody::Result(result) => Some((result.stack.to_string(), result.outcome)),
            _ => None,
        });
        results.collect()
    }

    /// The reasons of those results, in the order of their stacks.
    pub async fn reasons(&self, id: &str) -> Vec<Reason> {
        self.outcomes(id).await.values().map(|outcome| outcome.verdict.reason).collect()
    }

    pub async fn status(&self, name: &str) -> StackStatus {
        self.statuses_of(&[stack(name)]).await.unwrap().remove(0)
    }

    pub async fn stack_names(&self) -> Vec<String> {
        self.stacks(&Scope::Fleet).await.unwrap().iter().map(ToString::to_string).collect()
    }

    pub async fn history(&self, action: AuditAction) -> Vec<AuditEntry> {
        let entries = self.unarchived(None).await.unwrap().into_iter().map(|entry| entry.audit);
        entries.filter(|entry| entry.action == action).collect()
    }
}

impl Deref for TestLedger {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl Drop for TestLedger {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

impl Run {
    /// Gives this verdict to the run's events or, if it is a check, to its checks.
    pub fn answering(mut self, status: Status, reason: Reason) -> Self {
        let verdict = Verdict::new(status, reason, reason.to_string());
        let Claim { is_check, checks, waiters, .. } = &self.claim;
        let result =
            |(event, waiter): (&Digest, &Waiter)| (event.clone(), waiter.clone(), verdict.clone());
        self.completion.results =
            if *is_check { checks } else { waiters }.iter().map(result).collect();
        self.completion.outcome =
            RunVerdict { outcome: (&verdict).into(), reason, message: String::new() };
        self.completion.verdict = (!is_check).then_some(verdict);
        self
    }

    /// Ends with a transient failure, after creating ann.
    pub fn retrying(mut self, delay: Duration) -> Self {
        self.completion.next = Next::Retry { delay, note: "busy".into(), back_off: true };
        self.completion.made = [(Some(key("ann")), creation("ann"))].into();
        self.completion.report.resources = vec![creation("ann")];
        self
    }

    /// Ends as a worker ends a run that it has interrupted for a cancellation.
    pub fn interrupted(mut self) -> Self {
        self.completion.next = Next::Postpone { delay: Duration::ZERO, note: "cancelled".into() };
        self
    }
}

/// The completion of a run that has done nothing, and keeps its plans.
fn completion(run: &RunId, claim: &Claim) -> Completion {
    let verdict = Verdict::new(Status::Unchanged, Reason::NoChanges, "");
    Completion {
        next: Next::Done,
        outcome: RunVerdict {
            outcome: (&verdict).into(),
            reason: verdict.reason,
            message: verdict.message,
        },
        report: Report::new(run.clone()),
        plain_variables: None,
        mode: claim.is_check.then_some(Mode::Report),
        made: claim.made.clone(),
        verdict: None,
        health: Health::clone(&claim.health),
        last_check: None,
        results: Vec::new(),
        shapes: BTreeMap::new(),
        own_reports: BTreeMap::new(),
        plans: claim.plans.iter().map(|(id, (_, plan))| (id.clone(), plan.clone())).collect(),
        ended_plans: BTreeMap::new(),
        purgeable: BTreeMap::new(),
        is_empty: false,
        state: None,
        timers: None,
        checked: Vec::new(),
        checks_remain: false,
        used_override: claim.freeze_override.is_some(),
        audit: None,
        changed: BTreeSet::new(),
        needs: BTreeSet::new(),
        quiet: false,
    }
}

pub fn user(name: &str, accounts: &[&str]) -> ChangeRequest {
    let access: Vec<_> = accounts.iter().map(|account| json!({"account": account})).collect();
    let user = json!({"kind": "iam_user", "name": name, "spec": {"access": access}});
    ChangeRequest::from(&serde_json::from_value::<Resource>(user).unwrap())
}

pub fn deletion(name: &str) -> ChangeRequest {
    let data = json!({"kind": "iam_user", "name": name});
    Request::Delete(parse_deletion(&data, ValidationContext::default()).unwrap())
        .requests()
        .remove(0)
}

pub fn key(user: &str) -> ResourceKey {
    format!("iam_user/{user}").parse().unwrap()
}

pub fn user_in(account: &str, user: &str) -> ResourceRef {
    ResourceRef { key: key(user), account: account.parse().unwrap() }
}

pub fn creation(user: &str) -> Change {
    Change { address: format!("aws_iam_user.{user}").into(), action: Action::Create }
}

pub fn stack(name: &str) -> StackRef {
    name.parse().unwrap()
}

pub fn names(work: &[Work]) -> Vec<String> {
    let mut names: Vec<_> = work.iter().map(ToString::to_string).collect();
    names.sort();
    names
}

pub fn accounts(names: &[&str]) -> Accounts {
    let account = Account::new(&"111111111111".parse().unwrap(), &"eu-west-2".parse().unwrap());
    names.iter().map(|name| (name.parse().unwrap(), account.clone())).collect()
}

pub fn audit(actor: &str, action: AuditAction) -> AuditEntry {
    let detail = Some(format!("{actor}'s reason"));
    AuditEntry { detail, ..AuditEntry::new(actor, action, [Scope::Fleet]) }
}

pub fn synthetic(status: Status, reason: Reason) -> SyntheticResult {
    SyntheticResult { run: new_run_id(), verdict: Verdict::new(status, reason, "") }
}

pub fn new_run_id() -> RunId {
    uuid::Uuid::now_v7().into()
}
