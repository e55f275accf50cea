//! Whose code may run, and with what.

use tfleet_schemas::{Module, Origin, Reason, Version};

use crate::context::RunContext;
use crate::error::Failure;

/// Refuses a new version of a module because of who has sent it.
pub(super) fn admit(
    cx: &RunContext<'_>,
    module: &Module,
    version: &Version,
) -> Result<(), Failure> {
    let (modules, conditions) = (&cx.workspace.settings.modules, &version.conditions);
    let refuse = |reason, why: String| Err(Failure::permanent(reason, why));
    // With `package`, the files are those of an earlier release.
    let has_new_files = module.spec.upload.is_some() && module.spec.package.is_none();
    if has_new_files && !modules.takes_uploads_from(conditions.uploaded_by.as_deref()) {
        let sender = conditions.uploaded_by.as_deref().unwrap_or("*");
        let why =
            format!("to send a module's files, modules.allowed_senders has to have {sender:?}");
        return refuse(Reason::SourceNotAllowed, why);
    }
    if !conditions.is_untrusted {
        return Ok(());
    }
    let because = "the sender may not publish this module, so it is planned only";
    if cx.account().plan_role.is_none() {
        let account = &cx.request.stack.account;
        refuse(Reason::NotConfined, format!("{because} under a plan_role, and {account} has none"))
    } else if !module.spec.other_accounts.is_empty() {
        refuse(Reason::NotConfined, format!("{because} if it has no other_accounts"))
    } else if modules.sandbox().is_none() {
        refuse(Reason::NotConfined, format!("{because} in the sandbox, which is off"))
    } else if module.controls.needs.origins().any(|it| matches!(it, Origin::Stored(_))) {
        refuse(Reason::SecretNotAllowed, format!("{because} if it reads neither Vault nor Consul"))
    } else {
        Ok(())
    }
}
