//! File paths and state addresses in a module's document.

use crate::resource::names::{MAX_NAME_BYTES, is_name};
use crate::text::text_type;

const MAX_PATH_BYTES: usize = 512;

text_type! {
    /// A path inside a module's folder, such as `main.tf` or `env/prod.tfvars`.
    FileName, |text| {
        let path = text.strip_prefix("./").unwrap_or(text);
        let allowed = |c: char| c.is_alphanumeric() || "._-+@".contains(c);
        let is_valid = |part: &str| {
            (1..=MAX_NAME_BYTES).contains(&part.len())
                && part.chars().all(allowed)
                && (!part.starts_with('.') || path == ".terraform.lock.hcl")
        };
        if path.len() <= MAX_PATH_BYTES && path.split('/').all(is_valid) {
            Ok(path.to_owned())
        } else {
            Err(format!("{text:?} is not a path inside the module, such as main.tf or env/prod.tfvars"))
        }
    }
}

text_type! {
    /// The address of a resource or a module in terraform's state, such as `aws_vpc.main[0]`.
    StateAddress, |text| {
        let is_index = |index: &str| {
            index.parse::<u32>().is_ok() || serde_json::from_str::<String>(index).is_ok()
        };
        let (mut rest, mut names) = (text.trim(), 0);
        while !rest.is_empty() {
            let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            let mut ends = after.match_indices(']').map(|(end, _)| end);
            let index = ends.find(|end| after.starts_with('[') && is_index(&after[1..*end]));
            let after = &after[index.map_or(0, |end| end + 1)..];
            match after.strip_prefix('.').filter(|more| !more.is_empty()) {
                _ if !is_name(name, "_-") || text.len() > MAX_PATH_BYTES => break,
                Some(more) => rest = more,
                None if after.is_empty() => rest = "",
                None => break,
            }
            names += 1;
        }
        if rest.is_empty() && names % 2 == 0 && names > 0 {
            Ok(text.trim().to_owned())
        } else {
            Err(format!("{text:?} is not an address such as aws_vpc.main or module.net.aws_subnet.a[0]"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_names_and_indexes_and_nothing_else() {
        for valid in ["aws_vpc.main", "module.a[\"x].y\"].aws_subnet.b[0]", "module.net"] {
            assert!(valid.parse::<StateAddress>().is_ok(), "{valid}");
        }
        for invalid in ["", "aws_vpc", "a.b.", "a.b[", "a.b[x]", "a.${b}", "a.b\n}", "a.b[0]c"] {
            assert!(invalid.parse::<StateAddress>().is_err(), "{invalid}");
        }
    }

    #[test]
    fn a_file_stays_inside_the_module() {
        for invalid in ["../a.tf", "/a.tf", "a//b", ".terraform/terraform.tfstate", "a/..", ""] {
            assert!(invalid.parse::<FileName>().is_err(), "{invalid}");
        }
    }
}
