//! Taking a state's lock, and shutting out the dead run that had it.

use bytes::Bytes;
use tfleet_bucket::{Holder, Locker, StackFiles, Tag, Tagged};
use tfleet_schemas::{Digest, RunId, StackRef};
use tfleet_terraform::State;
use tokio_util::sync::CancellationToken;

use super::spool::{Spool, Unsaved};
use crate::halt::Halt;
use crate::tenure::Tenure;
use crate::{Failure, Settings};

/// Who wants custody of which stack.
#[derive(Debug, Clone)]
pub(crate) struct Warrant<'a> {
    pub(crate) stack: &'a StackRef,
    pub(crate) files: StackFiles,
    pub(crate) run: &'a RunId,
    pub(crate) tenure: Tenure<'a>,
    pub(crate) spool: &'a Spool,
    pub(crate) settings: &'a Settings,
    pub(crate) interrupt: &'a CancellationToken,
    /// What to put in place of a state that cannot be read.
    pub(crate) spare: Option<&'a State>,
}

impl Warrant<'_> {
    /// Takes the lock, and tells whether it had to be taken from a dead run.
    pub(super) async fn lock(&self, unsaved: Option<&Unsaved>) -> Result<bool, Halt> {
        let Some(holder) = self.try_lock(None).await? else { return Ok(false) };
        let left_here = unsaved.is_some_and(|unsaved| unsaved.run.as_str() == holder.lock.id);
        // An unsaved state always keeps its lock, so with a free lock the ledger's word was stale.
        if let Tenure::Fleet { unsaved_for: Some(age), .. } = self.tenure
            && unsaved.is_none()
            && age < self.settings.unsaved_patience
        {
            let why = "the newest state is on another worker's disk, until the bucket takes it";
            return Err(Halt::Waiting(why.into()));
        }
        let Some(wait) = self.tenure.time_until_stale(&holder.lock) else {
            return Err(self.held_by(&holder));
        };
        if !left_here {
            self.interrupt
                .run_until_cancelled(tokio::time::sleep(wait))
                .await
                .ok_or(Halt::Interrupted)?;
        }

        tracing::warn!(holder = %holder.lock, "taking over the state lock of a dead run");
        match self.try_lock(Some(&holder)).await? {
            None => Ok(true),
            Some(newer) => Err(self.held_by(&newer)),
        }
    }

    async fn try_lock(&self, from: Option<&Holder>) -> Result<Option<Holder>, Halt> {
        self.tenure.check()?;
        let (who, locker) = self.tenure.signature();
        match self.files.lock(self.run, &who, locker, from).await {
            Err(tfleet_bucket::Error::Changed(_)) => {
                Err(Halt::Waiting("the state's lock is changing hands".into()))
            }
            holder => Ok(holder?),
        }
    }

    fn held_by(&self, holder: &Holder) -> Halt {
        if let (Some(Locker::Fleet { .. }), Tenure::Local) = (&holder.lock.tfleet, self.tenure) {
            return Halt::OwnedByFleet;
        }
        tracing::info!(holder = %holder.lock, "state is locked");
        Halt::Waiting(format!(
            "the state is locked by {}, in {}",
            holder.lock,
            self.files.lock_url()
        ))
    }

    pub(super) async fn unlock(&self) {
        let unlocked = async {
            self.tenure.check()?;
            Ok::<_, Failure>(self.files.unlock(self.run).await?)
        };
        if let Err(error) = unlocked.await {
            tracing::warn!(%error, "the state lock is left for the next run to take over");
        }
    }

    /// Saves a state that cannot be read as a version, and writes the spare over it.
    pub(super) async fn salvage(&self) -> Result<(), Failure> {
        let Some(spare) = self.spare else { return Ok(()) };
        let stored = self.files.read_state().await?;
        if let Some(Tagged { value, tag }) =
            stored.filter(|it| State::parse(it.value.clone()).is_err())
        {
            self.files.save_version(value, 0, self.run).await?;
            self.tenure.check()?;
            self.files.write_state(spare.bytes(), Some(&tag), self.run).await?;
        }
        Ok(())
    }

    /// Writes the state anew, so that a write which the last holder has under way fails its condition.
    pub(super) async fn fence(&self, unsaved: Option<Unsaved>) -> Result<(), Failure> {
        if let Some(unsaved) = unsaved {
            self.push(&unsaved).await?;
        }
        loop {
            let (state, tag) = parse(self.files.read_state().await?)?;
            self.tenure.check()?;
            match self
                .files
                .write_state(state.succeeding(&state)?.bytes(), tag.as_ref(), self.run)
                .await
            {
                // That very write got in first, and is as good a start as any.
                Err(tfleet_bucket::Error::Changed(_)) => {}
                written => return Ok(written.map(drop)?),
            }
        }
    }

    /// Moves an unsaved state to the bucket. If the bucket has moved on meanwhile, it becomes a
    /// saved version instead, and there is no tag.
    pub(super) async fn push(&self, unsaved: &Unsaved) -> Result<Option<Tag>, Failure> {
        let state = State::parse(unsaved.state.clone().into())?;
        let stored = self.files.read_state().await?;
        let current = digest(stored.as_ref().map(|stored| &stored.value));
        self.tenure.check()?;

        let tag = if unsaved.replaces.contains(&current) || current == digest(Some(&state.bytes()))
        {
            let tag = self
                .files
                .write_state(state.bytes(), stored.as_ref().map(|stored| &stored.tag), self.run)
                .await?;
            tracing::info!("the state that was kept locally is saved");
            Some(tag)
        } else {
            self.files.save_version(state.bytes(), state.serial(), self.run).await?;
            tracing::warn!(
                "the state that was kept locally is out of date, and is saved as a version"
            );
            None
        };
        self.spool.discard(&self.files)?;
        Ok(tag)
    }
}

pub(super) fn parse(stored: Option<Tagged<Bytes>>) -> Result<(State, Option<Tag>), Failure> {
    Ok(match stored {
        Some(Tagged { value, tag }) => (State::parse(value)?, Some(tag)),
        None => (State::empty(), None),
    })
}

pub(super) fn digest(state: Option<&Bytes>) -> Digest {
    Digest::of_bytes(state.map_or(&[], |bytes| bytes))
}
