//! Running a user's root module: fetching it, installing its providers, planning.

mod calls;
mod cli_settings;
mod confinement;
mod fetch;
mod workspace;

pub use self::confinement::Confinement;
pub use self::fetch::{Fetcher, Login, read_secret};
pub use self::workspace::{Inputs, PlanMode};
