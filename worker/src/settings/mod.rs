//! The worker's tables of the configuration.

mod modules;
mod step;
mod worker;

pub use self::modules::Modules;
pub(crate) use self::step::Step;
pub use self::worker::Settings;
