//! Compares a CLI's version with what a module asks for.

/// `version` is as in `OpenTofu v1.11.5`. `wanted` has any of: the product's name, the first numbers
/// of a version, and constraints as in `required_version`.
pub(crate) fn matches_version(version: &str, wanted: &str) -> bool {
    let (version, wanted) = (version.to_ascii_lowercase(), wanted.to_ascii_lowercase());
    let (product, number) = version.split_once(" v").unwrap_or(("", &version));
    let (own, mut operator) =
        (numbers(number.split('-').next().unwrap_or_default()).unwrap_or_default(), "");
    wanted.split([' ', ',']).filter(|it| !it.is_empty()).all(|word| {
        let (sign, rest) = word.split_at(word.find(|c| !"<>=!~".contains(c)).unwrap_or(word.len()));
        if !sign.is_empty() {
            operator = sign;
        }
        if rest.is_empty() {
            return true;
        }
        let Some(given) = numbers(rest.trim_start_matches('v')) else {
            return word == product
                || (word, product) == ("tofu", "opentofu")
                || word.trim_start_matches('v') == number;
        };
        let full = Vec::from_iter(given.iter().copied().chain([0, 0]).take(3));
        match std::mem::take(&mut operator) {
            "" => own.starts_with(&given),
            "=" => own == full,
            "!=" => own != full,
            ">" => own > full,
            ">=" => own >= full,
            "<" => own < full,
            "<=" => own <= full,
            "~>" => own >= full && own.starts_with(&given[..(given.len() - 1).max(1)]),
            _ => false,
        }
    })
}

fn numbers(text: &str) -> Option<Vec<u64>> {
    text.split('.').map(|it| it.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_matched_by_whole_numbers_or_by_constraints() {
        for wanted in
            ["1", "1.11", "v1.11.5", "tofu", "OpenTofu 1.11", ">= 1.5, <2", "~> 1.5", "~>1.11.0"]
        {
            assert!(matches_version("OpenTofu v1.11.5", wanted), "{wanted}");
        }
        for wanted in
            ["1.1", "1.11.50", "terraform 1.11", "11", "~> 1.5.0", "> 1.11.5", "tofu >= 1.12"]
        {
            assert!(!matches_version("OpenTofu v1.11.5", wanted), "{wanted}");
        }
    }
}
