//! Look-ups for transit gateway attachments.

mod choose;
mod discover;
mod ec2;
mod links;
mod ram;
