//! What a version's event and sender mean for the run that applies it. This is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::resource::is_default;
use crate::{Address, Digest};

/// Identifies what a plan does to each address: the action, the values, the inputs and the account.
pub type ChangeDigests = BTreeMap<Address, Digest>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    /// Present if the version may make only the changes that were reviewed.
    #[serde(skip_serializing_if = "is_default")]
    pub review: Option<Review>,
    /// It is one of the deletions by which a set loses much of what it has.
    #[serde(skip_serializing_if = "is_default")]
    pub is_large_loss: bool,
    /// For a module with `upload`: its verified sender, as a grant names that.
    #[serde(skip_serializing_if = "is_default")]
    pub uploaded_by: Option<String>,
    /// It is a module in a dry run whose sender may not publish it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_untrusted: bool,
}

/// What was reviewed of one resource in one stack.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub changes: ChangeDigests,
    /// The sender may approve these changes, and has done so by sending the review.
    pub approves: bool,
}
