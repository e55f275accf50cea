//! Running a user's root module: fetching it, installing its providers, planning.

mod calls;
mod cli_settings;
mod confinement;
mod fetch;
mod held_plan;
mod identity;
mod init;
mod inputs;
mod lock_file;
mod workspace;

pub use self::confinement::Confinement;
pub use self::fetch::{Fetcher, Login, read_secret};
pub use self::inputs::Inputs;
pub use self::lock_file::ProviderVersions;
pub use self::workspace::PlanMode;
