//! A stack's state and manifest, from taking their lock to giving it back.

mod spool;
mod warrant;

use tfleet_bucket::{Manifest, Owner, Tag, Tagged};
use tfleet_terraform::State;
use tokio::time::Instant;

pub(crate) use self::spool::Spool;
use self::spool::Unsaved;
pub(crate) use self::warrant::Warrant;
use self::warrant::{digest, parse};
use crate::halt::Halt;
use crate::tenure::{HOST, Tenure};
use crate::{Failure, retry};

pub(crate) struct Custody<'a> {
    warrant: Warrant<'a>,
    /// Without the lock, as in a dry run, all writes stay in memory.
    locked: bool,
    state: State,
    /// Absent while the bucket has no state.
    state_tag: Option<Tag>,
    /// Present while `state` is newer than the bucket's.
    unsaved: Option<Unsaved>,
    pub(crate) manifest: Manifest,
    stored_manifest: Option<Tagged<Manifest>>,
}

impl<'a> Custody<'a> {
    /// Reads the stack without locking it.
    pub(crate) async fn inspect(warrant: Warrant<'a>) -> Result<Self, Failure> {
        let (state, stored_manifest) =
            tokio::try_join!(warrant.files.read_state(), warrant.files.read_manifest())?;
        let manifest =
            stored_manifest.as_ref().map(|stored| stored.value.clone()).unwrap_or_default();
        let (state, state_tag) = parse(state)?;
        Ok(Self {
            warrant,
            locked: false,
            state,
            state_tag,
            unsaved: None,
            manifest,
            stored_manifest,
        })
    }

    /// Locks the stack, taking it over from a run that has died, and reads it.
    pub(crate) async fn take(warrant: Warrant<'a>) -> Result<Self, Halt> {
        let unsaved = warrant.spool.find(&warrant.files)?;
        let taken_over = warrant.lock(unsaved.as_ref()).await?;
        let ready = async {
            warrant.salvage().await?;
            if taken_over || unsaved.is_some() {
                warrant.fence(unsaved).await?;
            }
            if let Tenure::Fleet { unsaved_for: Some(_), .. } = warrant.tenure {
                warrant.tenure.flag_unsaved(None).await;
            }
            Self::inspect(warrant.clone()).await
        };
        match ready.await {
            Ok(custody) if custody.manifest.owner == Owner::Fleet && !warrant.tenure.is_fleet() => {
                warrant.unlock().await;
                Err(Halt::OwnedByFleet)
            }
            Ok(custody) => Ok(Self { locked: true, ..custody }),
            // A lock that was taken over stays, so that the next run knows to fence its holder out.
            Err(failure) => {
                if !taken_over {
                    warrant.unlock().await;
                }
                Err(failure.into())
            }
        }
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    /// The manifest to be edited, with the state that it accounts for.
    pub(crate) fn books(&mut self) -> (&mut Manifest, &State) {
        (&mut self.manifest, &self.state)
    }

    /// Writes a state or, if the bucket refuses, keeps it here for [`Self::flush`].
    pub(crate) async fn save(&mut self, state: State) -> Result<(), Failure> {
        let Warrant { stack, files, run, tenure, spool, .. } = &self.warrant;
        if !self.locked {
            self.state = state;
            return Ok(());
        }
        tenure.check()?;
        let replaces = match self.unsaved.take() {
            Some(earlier) => earlier.replaces,
            None => match files.write_state(state.bytes(), self.state_tag.as_ref(), run).await {
                Ok(tag) => {
                    (self.state, self.state_tag) = (state, Some(tag));
                    return Ok(());
                }
                Err(changed @ tfleet_bucket::Error::Changed(_)) => return Err(changed.into()),
                Err(error) => {
                    tracing::warn!(%error, "the bucket refused the state");
                    let stored = self.state_tag.as_ref().map(|_| self.state.bytes());
                    [digest(stored.as_ref()), digest(Some(&state.bytes()))].into()
                }
            },
        };

        let text = String::from_utf8_lossy(&state.bytes()).into_owned();
        let (stack, run) = ((*stack).clone(), (*run).clone());
        let unsaved = self.unsaved.insert(Unsaved {
            format: Unsaved::FORMAT,
            stack,
            run,
            replaces,
            state: text,
        });
        self.state = state;
        let kept = spool.keep(files, unsaved);
        tenure
            .flag_unsaved(Some(&format!(
                "the bucket refuses the state, which is kept on {}",
                *HOST
            )))
            .await;
        match kept {
            Ok(path) => tracing::error!(path = %path.display(), "state kept locally"),
            Err(error) => tracing::error!(%error, "state kept in memory only"),
        }
        Ok(())
    }

    /// Keeps offering an unsaved state to the bucket, for as long as patience lasts.
    pub(crate) async fn flush(&mut self) -> Result<(), Halt> {
        let Warrant { tenure, settings, interrupt, spool, .. } = self.warrant;
        let patience =
            if tenure.is_fleet() { settings.unsaved_patience } else { settings.lock_patience };
        let deadline = Instant::now() + patience;
        let mut attempts = 0;
        while let Some(unsaved) = &self.unsaved {
            match self.warrant.push(unsaved).await {
                Ok(tag) => {
                    self.unsaved = None;
                    tenure.flag_unsaved(None).await;
                    self.state_tag = Some(
                        tag.ok_or(tfleet_bucket::Error::Changed(self.warrant.files.state_url()))?,
                    );
                }
                Err(failure) if Instant::now() >= deadline || interrupt.is_cancelled() => {
                    let message = format!(
                        "{failure}; the state is kept in {} for the next run",
                        spool.0.display()
                    );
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

    /// Saves the state as a version, to go back to.
    pub(crate) async fn back_up(&self) -> Result<(), Failure> {
        if self.locked && self.state_tag.is_some() {
            self.warrant
                .files
                .save_version(self.state.bytes(), self.state.serial(), self.warrant.run)
                .await?;
        }
        Ok(())
    }

    /// Writes the manifest, if it has changed.
    pub(crate) async fn commit(&mut self) -> Result<(), Failure> {
        let stored = self.stored_manifest.as_ref();
        let changed = stored
            .map_or(!self.manifest.resources.is_empty(), |stored| stored.value != self.manifest);
        if self.locked && changed {
            let Warrant { files, run, tenure, .. } = &self.warrant;
            tenure.check()?;
            let tag =
                files.write_manifest(&self.manifest, stored.map(|stored| &stored.tag), run).await?;
            self.stored_manifest = Some(Tagged { value: self.manifest.clone(), tag });
        }
        Ok(())
    }

    /// Gives the lock back, unless the state is unsaved: then it keeps people off the old one.
    /// Gives the manifest as it stands in the bucket.
    pub(crate) async fn release(self) -> Option<Manifest> {
        if self.locked && self.unsaved.is_none() {
            self.warrant.unlock().await;
        }
        self.stored_manifest.map(|stored| stored.value)
    }
}
