//! What can go wrong.

/// No message quotes a token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job's environment lacks something.
    #[error("{0}")]
    Environment(String),
    #[error("the forge answers {status} to {request}: {message}")]
    Refused { request: String, status: u16, message: String },
    #[error("the forge's rate limit allows no {request} for {seconds} s: run the job again then")]
    RateLimited { request: String, seconds: u64 },
    #[error("cannot use the forge for {request}: {cause}")]
    Unreachable { request: String, cause: String },
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether the token may lack a right. Forges answer 404 for what a token may not see.
    pub fn is_denial(&self) -> bool {
        matches!(self.status(), Some(401 | 403 | 404))
    }
}
