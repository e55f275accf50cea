//! Finds the accounts in which a provider block would assume a role.

/// The ids in the ARNs of roles. A block's values are in the request as plain text.
pub(super) fn accounts_of_roles(request: &[u8]) -> impl Iterator<Item = &str> {
    const BEFORE: &[u8] = b":iam::";
    const DIGITS: usize = 12;
    let ids = request
        .windows(BEFORE.len() + DIGITS + 1)
        .filter_map(|it| it.strip_prefix(BEFORE)?.strip_suffix(b":"));
    ids.filter(|id| id.iter().all(u8::is_ascii_digit)).filter_map(|id| str::from_utf8(id).ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_role_is_found_in_any_partition_and_aws_s_own_policies_are_not() {
        let request =
            b"\xd9arn:aws-cn:iam::111111111111:role/a\xd9arn:aws:iam::aws:policy/ReadOnlyAccess";
        assert_eq!(Vec::from_iter(super::accounts_of_roles(request)), ["111111111111"]);
    }
}
