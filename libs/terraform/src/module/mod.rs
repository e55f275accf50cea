//! Running a user's root module: fetching it, installing its providers, planning.

mod fetch;
mod workspace;

pub use self::fetch::{Fetcher, Login, read_secret};
pub use self::workspace::{Inputs, PlanMode};
