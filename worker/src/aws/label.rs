//! Names a run and its senders in its calls to AWS, and so in CloudTrail.
//!
//! An account's role session serves many runs, so the label goes in the user agent.

use std::collections::BTreeSet;

use aws_sdk_sts::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_sts::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sts::error::BoxError;
use tfleet_schemas::{RunId, StackId};

/// CloudTrail cuts a user agent off at 1 KB. With more senders, the history has to tell.
const MAX_SENDERS: usize = 5;
const MAX_NAME_CHARACTERS: usize = 80;

tokio::task_local! {
    static CURRENT: RunLabel;
}

/// Products of a user agent, such as `tfleet-run/<id>`.
#[derive(Debug, Clone, Default)]
pub(crate) struct RunLabel(Vec<String>);

impl RunLabel {
    pub(crate) fn new(run: &RunId, stack: &StackId, senders: &BTreeSet<String>) -> Self {
        let product = |name: &str, version: &str| {
            let plain =
                |c: char| if c.is_ascii_alphanumeric() || "@.+-".contains(c) { c } else { '_' };
            let version = String::from_iter(version.chars().map(plain).take(MAX_NAME_CHARACTERS));
            format!("tfleet-{name}/{version}")
        };
        let senders = senders.iter().filter(|it| !it.is_empty() && senders.len() <= MAX_SENDERS);
        let own = [product("run", run.as_str()), product("stack", stack.as_str())];
        Self(own.into_iter().chain(senders.map(|it| product("sender", it))).collect())
    }

    /// Labels every call that `work` makes.
    pub(crate) fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    /// It is empty outside a run.
    pub(crate) fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    pub(crate) fn products(&self) -> &[String] {
        &self.0
    }

    pub(super) fn after(&self, user_agent: &str) -> String {
        [&[user_agent.to_owned()], self.products()].concat().join(" ")
    }
}

impl Intercept for RunLabel {
    fn name(&self) -> &'static str {
        "RunLabel"
    }

    /// The user agent is not signed.
    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let headers = context.request_mut().headers_mut();
        headers.insert("user-agent", self.after(headers.get("user-agent").unwrap_or_default()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_s_name_cannot_add_a_product_or_a_header() {
        let senders = ["ann@example.org".into(), "x tfleet-run/1\r\nHost: a".into()].into();
        let label = RunLabel::new(&"r".parse().unwrap(), &StackId::iam(), &senders);
        assert_eq!(
            label.after("sdk/1"),
            "sdk/1 tfleet-run/r tfleet-stack/iam tfleet-sender/ann@example.org \
             tfleet-sender/x_tfleet-run_1__Host__a"
        );
    }
}
