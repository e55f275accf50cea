//! `ci`: plans a pull request, and applies its merge.

use std::time::Duration;

use anyhow::{Result, bail};
use tfleet_forge::{Job, PullRequest, Repository, State, Trigger};
use tfleet_formats::InputErrors;
use tfleet_schemas::{
    Command, CommitId, Event, GitOrigin, KeptReview, Reason, ReviewedPlans, StackResult, Status,
    SyncSummary,
};
use tokio::time::{Instant, sleep};

use super::context::Context;
use super::submit::{self, Replies};
use super::sync;
use crate::args::{Ci, WaitOptions};
use crate::bad_input::BadInput;
use crate::checkout;
use crate::exit::Exit;
use crate::output::markdown::{Comment, code, with_update};
use crate::output::{self, Results};

const POLL: Duration = Duration::from_secs(2);
const FORK_ADVICE: &str = "this pull request comes from a fork, whose jobs have no right to plan or to comment. To have it planned, a maintainer can push its branch to this repository. If it is merged as it is, its changes are held for approval";

struct CiRun<'a> {
    context: &'a Context,
    args: &'a Ci,
    job: &'a Job,
}

pub(super) async fn ci(context: &Context, args: &Ci) -> Result<Exit> {
    let job = &Job::from_environment().map_err(|why| BadInput(why.to_string()))?;
    match (CiRun { context, args, job }.run().await, &job.trigger) {
        (Err(error), Trigger::PullRequest(it))
            if it.is_from_fork && lacks_rights(context, &error) =>
        {
            bail!(BadInput(format!("{FORK_ADVICE}\n{error}")))
        }
        (ended, _) => ended,
    }
}

fn lacks_rights(context: &Context, error: &anyhow::Error) -> bool {
    !error.is::<InputErrors>()
        && (context.remote.is_none() || Exit::of_error(error) == Exit::BadInput)
}

impl CiRun<'_> {
    async fn run(&self) -> Result<Exit> {
        let forge = &Repository::of(self.job).map_err(|why| self.forge_error(why))?;
        let branch = match &self.args.branch {
            Some(branch) => Some(branch.clone()),
            None => forge.default_branch().await.map_err(|why| self.forge_error(why))?,
        };
        let Some(branch) = branch else {
            bail!(BadInput("the forge names no default branch: pass --branch".into()));
        };
        match &self.job.trigger {
            Trigger::PullRequest(it) if it.target.as_ref().is_none_or(|own| *own == branch) => {
                self.review(forge, it).await
            }
            Trigger::Branch(own) if *own == branch => self.apply(forge, &branch).await,
            Trigger::Other(name) if name == "pull_request_target" => bail!(BadInput(
                "pull_request_target checks out the target, so its plan would be wrong: use the event pull_request".into()
            )),
            _ => {
                output::note(format_args!("this is neither a push to {branch} nor a pull request into it, so it is only planned"));
                Ok(exit_of(&self.send(|event| event.dryrun = true).await?.1))
            }
        }
    }

    async fn review(&self, forge: &Repository<'_>, pull_request: &PullRequest) -> Result<Exit> {
        let PullRequest { number, head, .. } = pull_request;
        let origin = self.origin(head.clone(), Some(pull_request));
        let sent =
            self.send(|event| (event.dryrun, event.set.git) = (true, Some(origin.into()))).await;
        let mut comment = self.comment(format!("plan at {}", head.short()), &sent);
        let current = sent.as_ref().ok().and_then(|(_, replies)| sync::summary(replies)?.commit);
        if let Some(commit) = current.filter(|it| checkout::lacks(&self.args.files, it)) {
            comment.notes.push(format!(
                "This branch lacks the commit {}, which the fleet is at, so the plan may undo changes that the merge will keep. Update the branch.",
                commit.short()
            ));
        }

        // Only what was posted before the merge counts as reviewed, and posting can take minutes.
        if !self.is_current(forge, pull_request).await? {
            return Ok(exit_of(&sent?.1));
        }
        self.put_comment(forge, *number, |_| self.render(&comment)).await?;
        if !self.is_current(forge, pull_request).await? {
            return Ok(exit_of(&sent?.1));
        }
        if let Ok((event, _)) = &sent {
            let review = KeptReview {
                source: event.source.clone(),
                event_id: event.id.clone(),
                sync: self.args.sync.clone(),
                repository: Some(self.job.repository.clone()),
                pull_request: *number,
                head: head.clone(),
            };
            self.context.ask::<serde_json::Value>(Command::KeepReview(review)).await?;
        }
        let exit = sent.map(|(_, replies)| exit_of(&replies));
        let state = if matches!(exit, Ok(Exit::Success)) { State::Success } else { State::Failure };
        self.set_status(forge, head, state, &comment.summary(), exit).await
    }

    async fn is_current(&self, forge: &Repository<'_>, own: &PullRequest) -> Result<bool> {
        let now = forge.pull_request(own.number).await.map_err(|why| self.forge_error(why))?;
        let is_current = now.is_some_and(|it| it.is_open && it.head == own.head);
        if !is_current {
            output::note(
                "the pull request is closed or has a newer commit, so this plan is not kept as its review",
            );
        }
        Ok(is_current)
    }

    async fn apply(&self, forge: &Repository<'_>, branch: &str) -> Result<Exit> {
        let commit = &self.job.commit;
        let merged =
            forge.merged_pull_request(branch).await.map_err(|why| self.forge_error(why))?;
        let history = forge.history().await.map_err(|why| self.forge_error(why))?;
        let origin = GitOrigin {
            time: history.time,
            ancestors: history.ancestors,
            reviewed_head: merged.as_ref().map(|it| it.head.clone()),
            ..self.origin(commit.clone(), merged.as_ref())
        };
        if merged.is_none() {
            output::note(
                "no pull request has brought this commit, so its changes are held for approval",
            );
        }
        let sent = self.send(|event| {
            event.set.reviewed = merged.is_none().then(ReviewedPlans::new);
            event.set.git = Some(origin.into());
        });
        let sent = sent.await;

        let replies = sent.as_ref().ok().map(|(_, replies)| replies);
        if let Some(summary) = replies.filter(|it| it.results.is_empty()).and_then(sync::summary) {
            return self.report_no_run(forge, merged.as_ref(), &summary).await;
        }
        let mut comment = self.comment(format!("merged as {}", commit.short()), &sent);
        let differs = |it: &StackResult| it.outcome.verdict.reason == Reason::DiffersFromReview;
        if let Some(replies) = replies.filter(|it| it.results.iter().any(differs)) {
            comment.notes.push(match replies.answer["has_review"] == true {
                true => "**Some plans have changed since the review, and are held.** AWS has drifted, or another change came first.".into(),
                false => "**The fleet has no review of this pull request's last commit, so its changes are held.**".into(),
            });
        }
        let commented = match &merged {
            Some(it) => self.put_comment(forge, it.number, |_| self.render(&comment)).await,
            None => Ok(()),
        };
        // A job that runs again sends only what has failed, and the rest of its change may still wait.
        let summary = replies.and_then(sync::summary);
        let waits =
            summary.is_some_and(|it| it.outstanding > 0 && it.commit.as_ref() == Some(commit));
        let least = if waits { Exit::Held } else { Exit::Success };
        let state = match replies.map(|it| (exit_of(it).max(least), it)) {
            Some((Exit::Success, _)) => State::Success,
            Some((Exit::Held, it))
                if !it.results.iter().any(|it| it.outcome.verdict.status == Status::Blocked) =>
            {
                State::Pending
            }
            _ => State::Failure,
        };
        let exit = sent.and_then(|(_, replies)| commented.map(|()| exit_of(&replies).max(least)));
        self.set_status(forge, commit, state, &comment.summary(), exit).await
    }

    /// The job has changed nothing, has run before or has come late. The comment stays, under one
    /// line that says where the set stands.
    async fn report_no_run(
        &self,
        forge: &Repository<'_>,
        merged: Option<&PullRequest>,
        summary: &SyncSummary,
    ) -> Result<Exit> {
        let (commit, progress) = (&self.job.commit, sync::progress(summary));
        let (state, exit) = match summary.outstanding {
            0 => (State::Success, Exit::Success),
            _ => (State::Pending, Exit::Held),
        };
        let mut update = format!("Merged as {}. **{progress}.**", commit.short());
        if let Some(newer) = &summary.superseded_by {
            update += &format!(" The set is at the newer commit {}.", newer.short());
        }
        let commented = match merged {
            Some(it) => self.put_comment(forge, it.number, |text| with_update(text, &update)).await,
            None => Ok(()),
        };
        self.set_status(forge, commit, state, &progress, commented.map(|()| exit)).await
    }

    /// Waits for later waves and for dependencies too, unless they depend on a person.
    async fn send(&self, complete: impl FnOnce(&mut Event)) -> Result<(Event, Replies)> {
        let Self { context, args, .. } = *self;
        let mut event = submit::event(context, sync::put(context, &args.files, true, true).await?);
        (event.set.sync, event.set.takeover) = (Some(args.sync.clone()), args.take_over);
        complete(&mut event);
        if let Some(author) = event.set.git.as_ref().and_then(|it| it.author.clone()) {
            event.actor = Some(if context.is_actor_named { context.actor.clone() } else { author });
        }
        let (waiting, started) =
            (&WaitOptions { no_wait: false, timeout: Some(args.timeout) }, Instant::now());
        let (event, mut replies) =
            sync::send(context, event, waiting, &mut Results::silent()).await?;
        while is_under_way(&replies.results) && started.elapsed() < args.timeout {
            sleep(POLL).await;
            replies = submit::exchange(context, &event, waiting, &mut Results::silent()).await?;
        }
        let mut printer = Results::new(context.json, false);
        printer.expect(replies.results.iter().map(|it| &it.stack));
        replies.results.iter().for_each(|result| printer.print(result));
        printer.finish();
        sync::notes(&replies).iter().for_each(output::note);
        Ok((event, replies))
    }

    fn origin(&self, commit: CommitId, pull_request: Option<&PullRequest>) -> GitOrigin {
        GitOrigin {
            repository: Some(self.job.repository.clone()),
            pull_request: pull_request.map(|it| it.number),
            author: pull_request.and_then(|it| it.author.clone()).or(self.job.user.clone()),
            ..GitOrigin::at(commit)
        }
    }

    fn comment(&self, what: String, sent: &Result<(Event, Replies)>) -> Comment {
        let title = format!("tfleet: {}, {what}", code(&self.args.sync));
        let mut comment = match sent {
            Ok((_, replies)) => sync::comment(self.context, title, replies),
            Err(error) => Comment::of_error(title, &error.to_string()),
        };
        comment.notes.extend(self.job.url.iter().map(|url| format!("[The job's log](<{url}>)")));
        comment
    }

    fn render(&self, comment: &Comment) -> String {
        comment.render(self.job.forge.comment_limit())
    }

    async fn put_comment(
        &self,
        forge: &Repository<'_>,
        number: u64,
        write: impl FnOnce(&str) -> String,
    ) -> Result<()> {
        let marker = format!("<!-- tfleet {} -->", self.args.sync);
        forge.put_comment(number, &marker, write).await.map_err(|why| self.forge_error(why))
    }

    /// Returns `exit`, or else the failure to set the status.
    async fn set_status(
        &self,
        forge: &Repository<'_>,
        commit: &CommitId,
        state: State,
        description: &str,
        exit: Result<Exit>,
    ) -> Result<Exit> {
        let name = format!("tfleet/{}", self.args.sync);
        let set = forge.set_status(commit, &name, state, description).await;
        exit.and_then(|exit| set.map(|()| exit).map_err(|why| self.forge_error(why)))
    }

    fn forge_error(&self, error: tfleet_forge::Error) -> anyhow::Error {
        match error {
            tfleet_forge::Error::Environment(why) => BadInput(why).into(),
            _ if error.is_denial() => {
                BadInput(format!("{error}: {}", self.job.forge.token_advice())).into()
            }
            _ => error.into(),
        }
    }
}

fn exit_of(replies: &Replies) -> Exit {
    Exit::of_set(&replies.results)
}

fn is_under_way(results: &[StackResult]) -> bool {
    let verdicts = || results.iter().map(|it| &it.outcome.verdict);
    let ends_by_itself = |reason| {
        use Reason::{HasDependants, MissingDependency, RolloutWaiting, StateLocked};
        matches!(reason, RolloutWaiting | MissingDependency | HasDependants | StateLocked)
    };
    verdicts().any(|it| it.status == Status::Waiting)
        && verdicts().all(|it| ends_by_itself(it.reason) || Exit::of(it) == Exit::Success)
}
