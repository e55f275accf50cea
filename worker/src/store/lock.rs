//! Taking a state's lock, and shutting out the dead run that had it.

use bytes::Bytes;
use tfleet_bucket::{Holder, Locker, StackFiles, Tag, Tagged};
use tfleet_schemas::{Digest, RunId, StackRef};
use tfleet_terraform::State;
use tokio_util::sync::CancellationToken;

use super::unsaved::{Unsaved, UnsavedStates};
use crate::error::{Failure, RunError};
use crate::guard::Permitted;
use crate::mode::RunMode;
use crate::settings::Settings;

const CHANGING_HANDS: &str = "the state's lock is changing hands";

/// Which run wants the lock of which stack.
#[derive(Debug, Clone)]
pub(crate) struct LockRequest<'a> {
    pub(crate) stack: &'a StackRef,
    pub(crate) files: StackFiles,
    pub(crate) run: &'a RunId,
    pub(crate) mode: RunMode<'a>,
    pub(crate) unsaved_states: &'a UnsavedStates,
    pub(crate) settings: &'a Settings,
    pub(crate) interrupt: &'a CancellationToken,
    /// What to put in place of a state that cannot be read.
    pub(crate) replacement: Option<(&'a Permitted, &'a State)>,
}

impl LockRequest<'_> {
    /// Takes the lock, and tells whether it had to be taken from a dead run.
    pub(super) async fn acquire(&self, unsaved: Option<&Unsaved>) -> Result<bool, RunError> {
        let Some(holder) = self.try_lock(None).await? else { return Ok(false) };
        let left_here = unsaved.is_some_and(|unsaved| unsaved.run.as_str() == holder.lock.id);
        // An unsaved state always keeps its lock, so the ledger's note of one counts only
        // while the lock is taken.
        if let RunMode::Fleet { unsaved_for: Some(age), .. } = self.mode
            && unsaved.is_none()
            && age < self.settings.unsaved_patience
        {
            let why = "the newest state is on another worker's disk, until the bucket takes it";
            return Err(RunError::Locked(why.into()));
        }
        let Some(wait) = self.mode.time_until_stale(&holder.lock) else {
            return Err(self.held_by(&holder));
        };
        if !left_here {
            self.interrupt
                .run_until_cancelled(tokio::time::sleep(wait))
                .await
                .ok_or(RunError::Interrupted)?;
        }

        tracing::warn!(holder = %holder.lock, "taking over the state lock of a dead run");
        match self.try_lock(Some(&holder)).await? {
            None => Ok(true),
            Some(newer) => Err(self.held_by(&newer)),
        }
    }

    /// Takes the locks of a state that others use too.
    pub(super) async fn acquire_existing(&self) -> Result<(), RunError> {
        self.mode.check_lease()?;
        let (who, _) = self.mode.signature();
        let why = match self.files.lock_existing(self.run, &who).await {
            Err(tfleet_bucket::Error::Changed(_)) => CHANGING_HANDS.to_owned(),
            found => match found? {
                Some((holder, place)) => format!("the state is locked by {holder}, in {place}"),
                None => return Ok(()),
            },
        };
        Err(RunError::Locked(why))
    }

    /// Besides [`super::LockedStack::write_state`], its callers write only what was permitted
    /// earlier, or the same state again.
    #[expect(clippy::disallowed_methods, reason = "this is the journal's one write of a state")]
    pub(super) async fn write_state(
        &self,
        state: Bytes,
        expected: Option<&Tag>,
    ) -> Result<Tag, tfleet_bucket::Error> {
        self.files.write_state(state, expected, self.run).await
    }

    async fn try_lock(&self, from: Option<&Holder>) -> Result<Option<Holder>, RunError> {
        self.mode.check_lease()?;
        let (who, locker) = self.mode.signature();
        match self.files.lock(self.run, &who, locker, from).await {
            Err(tfleet_bucket::Error::Changed(_)) => Err(RunError::Locked(CHANGING_HANDS.into())),
            holder => Ok(holder?),
        }
    }

    fn held_by(&self, holder: &Holder) -> RunError {
        if let (Some(Locker::Fleet { .. }), RunMode::Local) = (&holder.lock.tfleet, self.mode) {
            return RunError::OwnedByFleet;
        }
        tracing::info!(holder = %holder.lock, "state is locked");
        RunError::Locked(format!(
            "the state is locked by {}, in {}",
            holder.lock,
            self.files.lock_url()
        ))
    }

    pub(super) async fn release(&self) {
        let unlocked = async {
            self.mode.check_lease()?;
            Ok::<_, Failure>(self.files.unlock(self.run).await?)
        };
        if let Err(error) = unlocked.await {
            tracing::warn!(%error, "the state lock is left for the next run to take over");
        }
    }

    /// Saves a state that cannot be read as a version, and writes the replacement over it.
    pub(super) async fn replace_corrupt(&self) -> Result<(), Failure> {
        let Some((_, replacement)) = self.replacement else { return Ok(()) };
        let stored = self.files.read_state().await?;
        if let Some(Tagged { value, tag }) =
            stored.filter(|it| State::parse(it.value.clone()).is_err())
        {
            self.files.save_version(value, 0, self.run).await?;
            self.mode.check_lease()?;
            self.write_state(replacement.bytes(), Some(&tag)).await?;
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
            // No run has written a state that is only copied, and none may make one that is missing.
            if self.files.existing_state().is_some_and(|it| it.is_read_only() || tag.is_none()) {
                return Ok(());
            }
            self.mode.check_lease()?;
            match self.write_state(state.succeeding(&state)?.bytes(), tag.as_ref()).await {
                // The last holder's write got in first, so start from that.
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
        self.mode.check_lease()?;

        let tag = if unsaved.replaces.contains(&current) || current == digest(Some(&state.bytes()))
        {
            let tag =
                self.write_state(state.bytes(), stored.as_ref().map(|stored| &stored.tag)).await?;
            tracing::info!("the state that was kept locally is saved");
            Some(tag)
        } else {
            self.files.save_version(state.bytes(), state.serial(), self.run).await?;
            tracing::warn!(
                "the state that was kept locally is out of date, and is saved as a version"
            );
            None
        };
        self.unsaved_states.discard(&self.files)?;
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
