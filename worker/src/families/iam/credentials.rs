//! Passwords and access keys, as the ciphertext that the state holds.

use std::collections::BTreeMap;

use tfleet_render::{Configuration, Identity};
use tfleet_schemas::{Account, Credential, ResourceKey};
use tfleet_terraform::State;

/// By user. A password that was adopted has no ciphertext, and is left out.
pub(super) fn credentials(
    configuration: &Configuration,
    state: &State,
    account: &Account,
) -> BTreeMap<ResourceKey, Vec<Credential>> {
    let mut by_user = BTreeMap::<_, Vec<_>>::new();
    for (address, object) in configuration.objects().iter().rev() {
        let text = |name| state.attribute(address, name).filter(|text: &String| !text.is_empty());
        let credential =
            match &object.identity {
                Identity::Password { user } => {
                    text("encrypted_password").map(|encrypted_password| Credential::Password {
                        user: user.clone(),
                        console_url: account.console_url(),
                        encrypted_password,
                    })
                }
                Identity::AccessKey { user, label } => text("id")
                    .zip(text("encrypted_secret"))
                    .map(|(access_key_id, encrypted_secret)| Credential::AccessKey {
                        user: user.clone(),
                        label: label.clone(),
                        access_key_id,
                        encrypted_secret,
                    }),
                _ => None,
            };
        if let Some(credential) = credential {
            by_user.entry(object.owner.clone()).or_default().push(credential);
        }
    }
    by_user
}
