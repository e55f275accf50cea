//! Who an identity provider's claims say a person is.

use serde::{Deserialize, Serialize};
use serde_json::Value;

const GOOGLE: &str = "accounts.google.com";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Person {
    pub(crate) name: String,
    pub(crate) groups: Vec<String>,
}

/// As in `[access.oidc]`.
pub(super) struct ClaimRules<'a> {
    pub(super) name_claim: &'a str,
    pub(super) groups_claim: &'a str,
    pub(super) hosted_domains: &'a [String],
    pub(super) trust_email: bool,
}

impl ClaimRules<'_> {
    /// Whether the provider's UserInfo endpoint could add something.
    pub(super) fn lacks_some(&self, claims: &Value) -> bool {
        claims[self.name_claim].is_null()
            || claims[self.groups_claim].is_null()
            || !self.is_verified(claims)
    }

    /// Adds the claims that the ID token lacks.
    pub(super) fn add_user_info(claims: &mut Value, info: Value) -> Result<(), String> {
        let is_other_address = !claims["email"].is_null()
            && !info["email"].is_null()
            && info["email"] != claims["email"];
        if info["sub"] != claims["sub"] || is_other_address {
            return Err("the provider's UserInfo is about someone else".into());
        }
        for (name, value) in info.as_object().into_iter().flatten() {
            if claims[name].is_null() {
                claims[name] = value.clone();
            }
        }
        Ok(())
    }

    pub(super) fn person(&self, claims: &Value) -> Result<Person, String> {
        let Self { name_claim, groups_claim, hosted_domains, .. } = *self;
        let name = claims[name_claim].as_str().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| format!("the ID token has no `{name_claim}`"))?;
        let (domain, groups) = (claims["hd"].as_str(), &claims[groups_claim]);
        let is_google =
            claims["iss"].as_str().is_some_and(|it| it.trim_start_matches("https://") == GOOGLE);
        let is_listed =
            |domain: &str| hosted_domains.iter().any(|it| it.eq_ignore_ascii_case(domain));

        if !self.is_verified(claims) {
            return Err("the provider has not verified the email address. If it never sends `email_verified`, set access.oidc.name_claim or trust_email".into());
        } else if !hosted_domains.is_empty() && !domain.is_some_and(is_listed) {
            return Err("the account is not in any of access.oidc.hosted_domains".into());
        } else if is_google
            && name_claim == "email"
            && domain.is_none()
            && !name.ends_with("@gmail.com")
        {
            // Anyone who once could read that mailbox may have made such an account.
            return Err("this is a personal Google account, which proves nothing about who has the address now".into());
        } else if groups.is_null()
            && (claims["hasgroups"] == true || !claims["_claim_names"][groups_claim].is_null())
        {
            return Err("the person is in too many groups for the provider to list. Have it send only the groups that are assigned to the application, or use its roles".into());
        }
        let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
        Ok(Person {
            name: name.to_owned(),
            groups: groups.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        })
    }

    /// Cognito sends the flag as text, and Entra calls it `xms_edov`.
    fn is_verified(&self, claims: &Value) -> bool {
        let flags = [&claims["email_verified"], &claims["xms_edov"]];
        let flag = flags.into_iter().find(|it| !it.is_null());
        self.name_claim != "email"
            || flag.map_or(self.trust_email, |it| *it == true || it == "true")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const RULES: ClaimRules = ClaimRules {
        name_claim: "email",
        groups_claim: "groups",
        hosted_domains: &[],
        trust_email: false,
    };

    fn refusal(rules: &ClaimRules<'_>, mut claims: Value) -> String {
        claims["email"] = "ann@example.org".into();
        rules.person(&claims).err().unwrap_or_default()
    }

    #[test]
    fn an_address_counts_only_if_the_provider_vouches_for_it() {
        let trusting = ClaimRules { trust_email: true, ..RULES };
        assert!(refusal(&RULES, json!({})).contains("not verified"));
        assert!(refusal(&trusting, json!({"email_verified": false})).contains("not verified"));
        assert_eq!(refusal(&trusting, json!({})), "");
        assert_eq!(refusal(&RULES, json!({"xms_edov": true})), "");
    }

    #[test]
    fn a_google_account_has_to_belong_to_its_domain() {
        let google = |domain: Value| json!({"iss": "https://accounts.google.com", "email_verified": true, "hd": domain});
        let listing = ClaimRules { hosted_domains: &["example.com".into()], ..RULES };
        assert!(refusal(&RULES, google(Value::Null)).contains("personal Google account"));
        assert!(refusal(&listing, google("example.org".into())).contains("hosted_domains"));
        assert_eq!(refusal(&RULES, google("example.org".into())), "");
    }

    #[test]
    fn too_many_groups_are_named_as_the_reason() {
        let claims = json!({"email_verified": true, "_claim_names": {"groups": "src1"}});
        assert!(refusal(&RULES, claims).contains("too many groups"));
    }

    #[test]
    fn user_info_adds_claims_of_the_same_subject_only() {
        let mut claims = json!({"sub": "1", "email": "ann@example.org", "email_verified": true});
        assert!(
            ClaimRules::add_user_info(&mut claims, json!({"sub": "2", "groups": ["admins"]}))
                .is_err()
        );
        ClaimRules::add_user_info(&mut claims, json!({"sub": "1", "groups": ["sre"]})).unwrap();
        assert_eq!(RULES.person(&claims).unwrap().groups, ["sre"]);
    }
}
