//! What commands print. Results go to standard output, and everything else to standard error.

mod documents;
pub(crate) mod markdown;
mod print;
mod progress;
mod results;
mod summary;
mod svg;

pub(crate) use self::documents::documents;
pub(crate) use self::print::*;
pub(crate) use self::progress::Progress;
pub(crate) use self::results::{Results, describe, styled, styled_outcome};
pub(crate) use self::summary::accounts_of;
pub(crate) use self::svg::draw;
