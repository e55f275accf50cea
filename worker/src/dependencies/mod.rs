//! What a stack's resources take from other stacks, from Vault and from Consul, and which of them
//! others still depend on.

mod dependants;
mod inputs;
mod readiness;
mod template;

pub(crate) use self::dependants::{blocked_deletions, cycle_among_applied, has_dependants};
pub(crate) use self::inputs::{Inputs, Values, arn_of, load_dependencies};
pub(crate) use self::template::fill;
