//! A stack's state and manifest, from taking their lock to giving it back.
//!
//! All writes go through this journal, in an order that lets the next run recover from a crash
//! at any point:
//!
//! 1. The stored state is saved as a version.
//! 2. The manifest is written, with `applying` set and with the objects that are about to be created.
//! 3. AWS is changed, and each state that terraform gives is written.
//! 4. The manifest is written, with what is applied now.

use bytes::Bytes;
use tfleet_bucket::{ExistingState, ManagedBy, Manifest, Tag, Tagged};
use tfleet_schemas::Reason;
use tfleet_terraform::State;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::lock::{LockRequest, digest, parse};
use super::unsaved::Unsaved;
use crate::error::{Failure, RunError};
use crate::guard::Permitted;
use crate::mode::{HOST, RunMode};
use crate::retry;

pub(crate) struct LockedStack<'a> {
    lock: LockRequest<'a>,
    /// A dry run takes no lock, and writes nothing.
    is_locked: bool,
    /// The existing state still had the locks of the dead run that this one has taken over from.
    has_stayed_locked: bool,
    stored_state: State,
    /// Absent while the bucket has no state.
    state_tag: Option<Tag>,
    /// What plans start from in place of `stored_state`. It is written only with a permitted change.
    edited_state: Option<State>,
    /// Present while `stored_state` is newer than the bucket's.
    unsaved: Option<Unsaved>,
    pub(crate) manifest: Manifest,
    stored_manifest: Option<Tagged<Manifest>>,
}

impl<'a> LockedStack<'a> {
    /// Reads the stack without locking it.
    pub(crate) async fn read_only(lock: LockRequest<'a>) -> Result<Self, Failure> {
        // A large state and its manifest take about as long to parse, so each gets a thread.
        let state = async {
            let read = lock.files.read_state().await?;
            spawn_blocking(|| parse(read)).await.expect("parsing does not panic")
        };
        let manifest = async { Ok::<_, Failure>(lock.files.read_manifest().await?) };
        let ((stored_state, state_tag), stored_manifest) = tokio::try_join!(state, manifest)?;
        let manifest = stored_manifest.as_ref().map(|it| it.value.clone()).unwrap_or_default();
        Ok(Self {
            lock,
            is_locked: false,
            has_stayed_locked: false,
            stored_state,
            state_tag,
            edited_state: None,
            unsaved: None,
            manifest,
            stored_manifest,
        })
    }

    /// Locks the stack, taking it over from a run that has died, and reads it.
    pub(crate) async fn lock(lock: LockRequest<'a>) -> Result<Self, RunError> {
        let unsaved = lock.unsaved_states.find(&lock.files)?;
        let is_taken_over = lock.acquire(unsaved.as_ref()).await?;
        let ready = async {
            let has_stayed_locked = match lock.files.existing_state().filter(|_| is_taken_over) {
                Some(existing) => existing.is_locked().await?,
                None => false,
            };
            lock.acquire_existing().await?;
            lock.replace_corrupt().await?;
            if is_taken_over || unsaved.is_some() {
                lock.fence(unsaved).await?;
            }
            if let RunMode::Fleet { unsaved_for: Some(_), .. } = lock.mode {
                lock.mode.flag_unsaved(None).await;
            }
            Ok::<_, RunError>(Self { has_stayed_locked, ..Self::read_only(lock.clone()).await? })
        };
        match ready.await {
            Ok(stack) if stack.manifest.owner == ManagedBy::Fleet && !lock.mode.is_fleet() => {
                lock.release().await;
                Err(RunError::OwnedByFleet)
            }
            Ok(stack) => Ok(Self { is_locked: true, ..stack }),
            // A lock that was taken over stays, so that the next run knows to fence its holder out.
            Err(error) => {
                if !is_taken_over {
                    lock.release().await;
                }
                Err(error)
            }
        }
    }

    pub(crate) fn state(&self) -> &State {
        self.edited_state.as_ref().unwrap_or(&self.stored_state)
    }

    pub(crate) fn is_state_missing(&self) -> bool {
        self.state_tag.is_none()
    }

    pub(crate) fn has_stayed_locked(&self) -> bool {
        self.has_stayed_locked
    }

    /// The state in use, if it is not in tfleet's own bucket.
    pub(crate) fn existing_state(&self) -> Option<&ExistingState> {
        self.lock.files.existing_state()
    }

    /// Copies an existing state into tfleet's own bucket, and goes on with the copy. Whatever the
    /// bucket had is saved as a version.
    pub(crate) async fn copy_state(&mut self, _: &Permitted) -> Result<(), Failure> {
        let mut own = self.lock.clone();
        own.files.use_own_state();
        let old = own.files.read_state().await?;
        if let Some(old) = &old {
            own.files.save_version(old.value.clone(), 0, own.run).await?;
        }
        own.mode.check_lease()?;
        let tag =
            own.write_state(self.stored_state.bytes(), old.as_ref().map(|it| &it.tag)).await?;
        (self.lock, self.state_tag) = (own, Some(tag));
        Ok(())
    }

    /// The manifest to be edited, with the state that it accounts for.
    pub(crate) fn parts(&mut self) -> (&mut Manifest, &State) {
        (&mut self.manifest, self.edited_state.as_ref().unwrap_or(&self.stored_state))
    }

    /// Has plans start from another state. Nothing is written until [`Self::begin_state_change`].
    pub(crate) fn edit_state(&mut self, state: State) {
        self.edited_state = Some(state);
    }

    /// Goes back to the stored state, if no permitted change has had the edited one written.
    pub(crate) fn discard_edits(&mut self) {
        self.edited_state = None;
    }

    /// Notes in the manifest that AWS is about to be changed.
    pub(crate) async fn begin_change(&mut self, _: &Permitted) -> Result<(), RunError> {
        if self.lock.interrupt.is_cancelled() {
            return Err(RunError::Interrupted);
        }
        self.manifest.applying = true;
        Ok(self.write_manifest().await?)
    }

    /// The same before a change of the state, which is first saved as a version.
    pub(crate) async fn begin_state_change(
        &mut self,
        permitted: &Permitted,
    ) -> Result<(), RunError> {
        self.save_version().await?;
        self.begin_change(permitted).await?;
        if let Some(edited) = self.edited_state.take() {
            self.write_state(permitted, edited).await?;
            self.flush().await?;
        }
        Ok(())
    }

    /// Writes a state that tfleet itself has edited.
    pub(crate) async fn replace_state(
        &mut self,
        permitted: &Permitted,
        state: State,
    ) -> Result<(), RunError> {
        self.edit_state(state);
        self.begin_state_change(permitted).await
    }

    /// Writes an earlier state as the newest. The next run treats it as changed outside tfleet.
    pub(crate) async fn restore(
        &mut self,
        permitted: &Permitted,
        old: &State,
    ) -> Result<(), RunError> {
        self.save_version().await?;
        self.manifest.suspect = true;
        self.write_manifest().await?;
        self.write_state(permitted, old.succeeding(&self.stored_state)?).await?;
        self.flush().await
    }

    /// Writes a state or, if the bucket refuses, keeps it on this machine for [`Self::flush`].
    pub(crate) async fn write_state(&mut self, _: &Permitted, state: State) -> Result<(), Failure> {
        assert!(self.is_locked, "the guard permits nothing in a dry run");
        let LockRequest { stack, files, run, mode, unsaved_states, .. } = &self.lock;
        mode.check_lease()?;
        let state = match files.existing_state() {
            Some(_) => state.for_writer_of(&self.stored_state)?,
            None => state,
        };
        let replaces = match self.unsaved.take() {
            Some(earlier) => earlier.replaces,
            None => match self.lock.write_state(state.bytes(), self.state_tag.as_ref()).await {
                Ok(tag) => {
                    (self.stored_state, self.state_tag) = (state, Some(tag));
                    return Ok(());
                }
                Err(changed @ tfleet_bucket::Error::Changed(_)) => return Err(changed.into()),
                Err(error) => {
                    tracing::warn!(%error, "the bucket refused the state");
                    let stored = self.state_tag.as_ref().map(|_| self.stored_state.bytes());
                    [digest(stored.as_ref()), digest(Some(&state.bytes()))].into()
                }
            },
        };
        let unsaved = self.unsaved.insert(Unsaved {
            format: Unsaved::FORMAT,
            stack: (*stack).clone(),
            run: (*run).clone(),
            replaces,
            state: String::from_utf8_lossy(&state.bytes()).into_owned(),
        });
        self.stored_state = state;
        let kept = unsaved_states.keep(files, unsaved);
        let note = format!("the bucket refuses the state, which is kept on {}", *HOST);
        mode.flag_unsaved(Some(&note)).await;
        match kept {
            Ok(path) => tracing::error!(path = %path.display(), "state kept locally"),
            Err(error) => tracing::error!(%error, "state kept in memory only"),
        }
        Ok(())
    }

    /// Keeps what terraform wrote and tfleet cannot read, as a saved version. Gives the failure.
    pub(crate) async fn keep_unreadable(&self, state: Bytes) -> Failure {
        let why = "terraform wrote a state that tfleet cannot read. It is kept as the newest version in `tfleet state list`";
        match self.lock.files.save_version(state, 0, self.lock.run).await {
            Ok(_) => Failure::permanent(Reason::StorageFailed, why),
            Err(error) => error.into(),
        }
    }

    /// Whether the newest state is only on this machine.
    pub(crate) fn has_unsaved_state(&self) -> bool {
        self.unsaved.is_some()
    }

    /// Keeps offering an unsaved state to the bucket, until it is taken or the time is up.
    pub(crate) async fn flush(&mut self) -> Result<(), RunError> {
        let LockRequest { mode, settings, interrupt, unsaved_states, .. } = self.lock;
        let limit =
            if mode.is_fleet() { settings.unsaved_patience } else { settings.lock_patience };
        let (deadline, mut attempts) = (Instant::now() + limit, 0);
        while let Some(unsaved) = &self.unsaved {
            match self.lock.push(unsaved).await {
                Ok(tag) => {
                    self.unsaved = None;
                    mode.flag_unsaved(None).await;
                    let changed = || tfleet_bucket::Error::Changed(self.lock.files.state_url());
                    self.state_tag = Some(tag.ok_or_else(changed)?);
                }
                Err(failure) if Instant::now() >= deadline || interrupt.is_cancelled() => {
                    let folder = unsaved_states.0.display();
                    let message =
                        format!("{failure}; the state is kept in {folder} for the next run");
                    return Err(Failure { message, ..failure }.into());
                }
                Err(_) => {
                    attempts += 1;
                    let pause = retry::delay(attempts, settings).min(settings.upkeep);
                    interrupt.run_until_cancelled(tokio::time::sleep(pause)).await;
                }
            }
        }
        Ok(())
    }

    /// Writes the manifest, if it has changed.
    pub(crate) async fn write_manifest(&mut self) -> Result<(), Failure> {
        let stored = self.stored_manifest.as_ref();
        let is_changed =
            stored.map_or(!self.manifest.resources.is_empty(), |it| it.value != self.manifest);
        if self.is_locked && is_changed {
            let LockRequest { files, run, mode, .. } = &self.lock;
            mode.check_lease()?;
            let tag = files.write_manifest(&self.manifest, stored.map(|it| &it.tag), run).await?;
            self.stored_manifest = Some(Tagged { value: self.manifest.clone(), tag });
        }
        Ok(())
    }

    /// Gives the manifest as it stands in the bucket. While a state is unsaved the lock stays, which
    /// keeps people off the old state.
    pub(crate) async fn unlock(self) -> Option<Manifest> {
        if self.is_locked && self.unsaved.is_none() {
            self.lock.release().await;
        }
        self.stored_manifest.map(|stored| stored.value)
    }

    async fn save_version(&self) -> Result<(), Failure> {
        if self.is_locked && self.state_tag.is_some() {
            let state = &self.stored_state;
            self.lock.files.save_version(state.bytes(), state.serial(), self.lock.run).await?;
        }
        Ok(())
    }
}
