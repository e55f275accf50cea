//! A system with no Landlock, on which the command line still has to build.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::process::Command;

use crate::{Kernel, Policy};

impl Kernel {
    pub fn probe(_: &Path) -> Result<Self, String> {
        Err("only Linux has Landlock".to_owned())
    }
}

#[derive(Debug, Clone)]
pub struct Sandbox(Infallible);

impl Sandbox {
    pub fn new(_: &Policy, _: Kernel) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn confine(&self, _: &mut Command, _: i32) -> io::Result<()> {
        match self.0 {}
    }
}
