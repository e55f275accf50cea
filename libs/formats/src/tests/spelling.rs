//! One zone, in any format, spelling and order, is one stored resource. Rendering sees nothing else.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use tfleet_schemas::txt;

use super::*;

/// Each row spells one name, relative to the zone. The first spelling is the plainest.
const NAMES: [&[&str]; 4] =
    [&["www", "WwW"], &["*.a", r"\052.A"], &["xn--bcher-kva", "Bücher", "XN--BCHER-KVA"], &["010"]];

/// Each row spells one value.
const VALUES: [(&str, &[&str]); 10] = [
    ("A", &["192.0.2.1"]),
    ("AAAA", &["2001:db8::c000:201", "2001:0DB8:0:0:0:0:C000:0201", "2001:db8::192.0.2.1"]),
    ("CAA", &[r#"0 issue "ca.example.net""#, "00  ISSUE ca.example.net"]),
    ("DS", &["1 13 2 00abcd", "01 13 2 00AB cd"]),
    ("HTTPS", &[r#"1 . alpn="h2" ipv6hint="::1,::2""#, "1 . IPV6HINT=0::2,::01 alpn=h2"]),
    ("MX", &["10 xn--bcher-kva.example.", "010\tBücher.EXAMPLE."]),
    (
        "NAPTR",
        &[r#"1 2 "S" "SIP+D2U" "" sip.example.org."#, r#"1 02 s SIP+D2U "" SIP.example.org."#],
    ),
    ("SRV", &["1 2 3 sip.example.org.", "1  2  03 Sip.Example.Org."]),
    ("SSHFP", &["4 2 abcd", "4 2 AB CD"]),
    ("TLSA", &["3 1 1 abcd", "3 1 01 ABCD"]),
];

#[derive(Debug, Clone)]
struct Set {
    name: &'static str,
    kind: String,
    values: Vec<String>,
}

/// Short, or with something awkward where one string ends and the next begins.
fn text() -> impl Strategy<Value = String> {
    prop_oneof!["no|010|1e3|~|null", r#"(k{252,255})?[a1 ;"\\é😀]{1,6}"#, "k{3900}😀"]
}

/// A record set spelt plainly, and the same one spelt anyhow.
fn set(names: &'static [&'static str], row: usize) -> BoxedStrategy<(Set, Set)> {
    let (kind, values) = match VALUES.get(row) {
        Some((kind, spellings)) => {
            let pair = |other: &str| (vec![spellings[0].to_owned()], vec![other.to_owned()]);
            (*kind, select(*spellings).prop_map(pair).boxed())
        }
        None => {
            let texts = prop::collection::btree_set(text(), 1..3).prop_map(Vec::from_iter);
            (
                "TXT",
                texts.prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle())).boxed(),
            )
        }
    };
    (select(names), select(vec![kind.to_owned(), kind.to_lowercase()]), values)
        .prop_map(move |(name, other_kind, (plain, values))| {
            (
                Set { name: names[0], kind: kind.to_owned(), values: plain },
                Set { name, kind: other_kind, values },
            )
        })
        .boxed()
}

fn zone() -> impl Strategy<Value = (Vec<Set>, Vec<Set>)> {
    let all: Vec<_> =
        NAMES.iter().flat_map(|names| (0..=VALUES.len()).map(|row| (*names, row))).collect();
    subsequence(all, 1..16)
        .prop_flat_map(|chosen| {
            Vec::from_iter(chosen.into_iter().map(|(names, row)| set(names, row)))
        })
        .prop_flat_map(|pairs| {
            let (plain, other): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            (Just(plain), Just(other).prop_shuffle())
        })
}

impl Set {
    fn encoded(&self, text: impl Fn(&str) -> String) -> Vec<String> {
        let is_text = self.kind.eq_ignore_ascii_case("TXT");
        self.values.iter().map(|value| if is_text { text(value) } else { value.clone() }).collect()
    }
}

fn as_own(sets: &[Set], suffix: &str) -> String {
    let record = |set: &Set| {
        let is_text = set.kind.eq_ignore_ascii_case("TXT");
        let values = set.values.iter().map(|it| if is_text { json!([it]) } else { json!(it) });
        let name = format!("{}{suffix}", set.name);
        json!({"name": name, "type": set.kind, "values": Vec::from_iter(values)})
    };
    let records: Vec<_> = sets.iter().map(record).collect();
    format!(
        "{:#}",
        json!({"kind": "route53_zone", "name": "example.org", "spec": {"records": records}})
    )
}

fn as_octodns(sets: &[Set]) -> String {
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace(';', r"\;");
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for set in sets {
        let record = json!({"type": set.kind, "ttl": 300, "values": set.encoded(escape)});
        names.entry(set.name).or_default().push(record);
    }
    format!("{:#}", json!(names))
}

fn as_bind(sets: &[Set], suffix: &str) -> String {
    let escape = |byte: &u8| match byte {
        b'a'..=b'z' | b' ' | b';' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03}"),
    };
    let string = |bytes: &[u8]| format!("\"{}\"\n", bytes.iter().map(escape).collect::<String>());
    let strings =
        |text: &str| format!("({})", text.as_bytes().chunks(255).map(string).collect::<String>());
    let lines = sets.iter().flat_map(|set| {
        set.encoded(strings)
            .into_iter()
            .map(move |value| format!("{}{suffix} 5m {} {value}", set.name, set.kind))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn as_listing(sets: &[Set]) -> String {
    let listed = |set: &Set| {
        let records: Vec<_> =
            set.encoded(txt::encode).iter().map(|value| json!({"Value": value})).collect();
        let name = format!("{}.example.org.", set.name);
        json!({"Name": name, "Type": set.kind, "TTL": 300, "ResourceRecords": records})
    };
    format!("{:#}", json!({"ResourceRecordSets": sets.iter().map(listed).collect::<Vec<_>>()}))
}

fn encode(text: &str, encoding: u8) -> Vec<u8> {
    let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    match encoding {
        0 => text.into(),
        1 => windows.into(),
        _ => windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(53),
        failure_persistence: None,
        ..ProptestConfig::with_cases(48)
    })]

    #[test]
    fn format_spelling_and_order_change_nothing(
        (plain, other) in zone(),
        suffix in select(&["", ".example.org.", ".EXAMPLE.org"][..]),
        encoding in 0..3_u8,
    ) {
        let expected = read_file("a.json", as_own(&plain, "")).unwrap();
        for (extension, text) in [
            ("json", as_own(&other, suffix)),
            ("yaml", as_octodns(&other)),
            ("zone", as_bind(&other, if suffix.ends_with('.') { suffix } else { "" })),
            ("json", as_listing(&other)),
        ] {
            let found = read_file(&format!("example.org.{extension}"), encode(&text, encoding));
            prop_assert_eq!(found.as_ref(), Ok(&expected), "{}", text);
        }
    }
}
