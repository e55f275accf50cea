//! Putting a plan to the policy.
//!
//! What it refuses stays in the desired state, and would so block every later change to the stack.
//! Therefore a refused plan is halved until the resources at fault are found, and only they are held.

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::json;
use tfleet_terraform::PolicyDecision;

use crate::halt::Halt;
use crate::run::guard::{Held, Holds, Owner, Planned};
use crate::run::{Hold, Run};

/// Past this, a part that is refused is held whole.
const MAX_QUESTIONS: usize = 64;

impl Run<'_> {
    /// Adds to `holds`. The policy also sees what awaits approval, so that nobody is asked to
    /// approve what it would refuse.
    pub(super) async fn vet(&mut self, judged: &Planned, holds: &mut Holds) -> Result<(), Halt> {
        let (started, mut open) = (Instant::now(), judged.clone());
        open.retain(|_, changes| {
            changes.retain(|it| holds.get(&it.address).is_none_or(|it| it.hold.can_be_approved()));
            !changes.is_empty()
        });
        let owners: Vec<_> = open.keys().collect();

        // Each part is asked about with all that has passed, so that what goes ahead has passed as one.
        let (mut passed, mut parts, mut questions) = (Vec::new(), vec![&owners[..]], 0);
        while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
            questions += 1;
            let (hold, said) = match self.ask_policy(&open, &[&passed[..], part].concat()).await {
                PolicyDecision::Allowed => {
                    passed.extend(part);
                    continue;
                }
                PolicyDecision::Denied(_) if part.len() > 1 && questions < MAX_QUESTIONS => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                    continue;
                }
                PolicyDecision::Denied(said) => (Hold::Vetoed, said),
                PolicyDecision::Failed(why) => (Hold::Unvetted, why),
                PolicyDecision::Interrupted => return Err(Halt::Interrupted),
            };
            for &owner in part {
                let held = Held { hold, cause: owner.clone() };
                holds.extend(open[owner].iter().map(|it| (it.address.clone(), held.clone())));
                self.record.vetoes.insert(owner.clone(), said.clone());
            }
        }
        self.record.time("policy", started);
        Ok(())
    }

    async fn ask_policy(&self, open: &Planned, owners: &[&Owner]) -> PolicyDecision {
        let shown: BTreeSet<_> =
            owners.iter().flat_map(|owner| &open[*owner]).map(|change| &change.address).collect();
        let hidden = self.record.planned.values().flatten().map(|change| &change.address);
        let hidden = hidden.filter(|address| !shown.contains(address)).map(|it| it.as_str());

        let mut plan = self.record.detail.for_policy(&hidden.collect());
        let (stack, account) = (self.assignment.stack, &self.access.account);
        plan["tfleet"] = json!({
            "account": stack.account,
            "account_id": account.id,
            "labels": account.labels,
            "stack": stack.stack,
            "resources": owners.iter().copied().flatten().collect::<Vec<_>>(),
            "dry_run": self.assignment.dry_run,
        });
        self.runner
            .policy
            .ask_discreetly(&plan, self.assignment.interrupt, &self.record.redactor)
            .await
    }
}
