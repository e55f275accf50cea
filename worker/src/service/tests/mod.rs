//! The pipeline between a real ledger and a folder for a bucket, with a script in place of
//! terraform and AWS.

mod approvals;
mod cloud;
mod drift;
mod expiry;
mod fleet;
mod property;
mod results;
