//! Which values from elsewhere, and so which secrets, an account gets by its labels alone.

use std::collections::BTreeSet;

use tfleet_ledger::{Error, Ledger, SingletonTask};
use tfleet_schemas::{Labels, Original, to_json};

use super::standing::{FOLDER, Standing, StandingSelector};

/// For an account's labels, describes each selector that wins there and takes inputs. Until the
/// ledger is rebuilt the selectors are unknown, so no two sets of labels give the same.
pub(crate) async fn inputs_by_labels(
    ledger: &Ledger,
) -> Result<impl Fn(&Labels) -> BTreeSet<String> + Send + Sync + use<>, Error> {
    let is_rebuilt = ledger.is_singleton_task_done(SingletonTask::Rebuild).await?;
    let stored = ledger.durable::<Standing>(FOLDER, ledger.durable_names(FOLDER).await?).await?;
    let all = stored.into_iter().filter_map(|it| Some((it.name, it.value?)));
    let all = Vec::from_iter(all.filter(|(_, it)| it.selectors.iter().any(takes_inputs)));
    Ok(move |labels: &Labels| -> BTreeSet<String> {
        if !is_rebuilt {
            return [format!("whatever selects the labels {}", to_json(labels))].into();
        }
        all.iter().flat_map(|(name, standing)| standing.inputs(name, labels)).collect()
    })
}

fn takes_inputs(selector: &StandingSelector) -> bool {
    selector.original.as_ref().is_some_and(Original::takes_inputs)
}

impl Standing {
    pub(super) fn inputs(&self, name: &str, labels: &Labels) -> Vec<String> {
        let winner = self.winner(labels).filter(|it| takes_inputs(it));
        let matching = winner.into_iter().flat_map(|it| &it.selectors);
        let matching = matching.filter(|it| it.matches(labels));
        matching.map(|it| format!("{name} for the accounts {{{it}}}")).collect()
    }
}
