use super::*;

#[test]
fn the_encoding_and_line_endings_change_nothing() {
    let windows = format!("\u{feff}{}", GROUP.replace('\n', "\r\n"));
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let variants: [Vec<u8>; 4] = [
        windows.clone().into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        GROUP.replace('\n', "\r").into(),
    ];
    for bytes in variants {
        assert_eq!(read_file("a.yaml", bytes).unwrap(), read_file("a.yaml", GROUP).unwrap());
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused_with_advice() {
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let content: Vec<_> = GROUP.encode_utf16().flat_map(bytes).collect();
        let error = read_file("a.yaml", content).unwrap_err();
        assert!(error.ends_with("or as UTF-16 with a byte order mark"), "{error}");
    }
}

/// `text` as Windows-1252 saves it.
fn legacy(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into()
}

#[test]
fn invalid_text_outside_a_comment_is_refused_with_its_line() {
    for (name, line, text) in [
        ("example.org.yaml", 2, "# é\na: {type: TXT, value: café}"),
        ("example.org.yaml", 1, "a: {type: TXT, value: 'a # é'}"),
        ("example.org.yaml", 1, "a: {type: TXT, value: a#é}"),
        ("example.org.yaml", 5, "a:\n  type: TXT\n  value: |\n    x\n    # é"),
        ("example.org.yaml", 1, "é: {type: TXT, value: x}"),
        ("example.org.yaml", 1, "a: &é {type: TXT, value: '#'}"),
        (
            "example.org.json",
            2,
            "[{\"Name\": \"example.org\", \"Type\": \"TXT\",\n\"TTL\": \"é\"}]",
        ),
        ("example.org.zone", 2, "; é\na TXT \"a ; é\""),
        ("example.org.zone", 2, "a TXT ( \"x\"\n\"é\"\n\"y\" )"),
        (
            "example.org.zone",
            1,
            "a A 192.0.2.1 ; AWS routing=\"WEIGHTED\" weight=1 identifier=\"é\"",
        ),
    ] {
        let expected = [format!("{name}:{line}: {}", report::INVALID_TEXT)];
        assert_eq!(errors(name, legacy(text)), expected, "{text}");
        assert_eq!(errors(name, text.replace('é', "\u{fffd}")), expected, "{text}");
    }
}

#[test]
fn invalid_text_in_a_comment_changes_nothing() {
    let expected = own_zone(" [{name: a, type: TXT, ttl: 5, values: ['x']}]");
    for (name, text) in [
        (
            "example.org.yaml",
            "# é é\na: # é\n  type: 'TXT' # é\n  ttl: 5 # é\n  value: |- # é\n    x\n# é",
        ),
        ("example.org.zone", "# é\n; é\na 5 TXT ( ; é\n x ) ; é"),
    ] {
        assert_eq!(read_file(name, legacy(text)).unwrap(), expected);
    }
}

#[test]
fn a_no_break_space_or_a_foreign_comment_is_named() {
    for (line, cause, text) in [
        (2, "no-break space", "kind: iam_group\nname:\u{a0}readers\nspec: {}"),
        (3, "no-break space", "kind: iam_group\nspec:\n\u{a0}\u{a0}adopt: true"),
        (1, "no-break space", "kind: iam_group\u{a0}\nname: a"),
        (1, "no-break space", "{\"kind\":\u{a0}\"iam_group\"}"),
        (2, "no // or /*", "{\n  // the readers\n  \"kind\": \"iam_group\"\n}"),
        (1, "no // or /*", "{\"kind\": \"iam_group\", /* all */ \"name\": \"a\"}"),
        (1, "no // or /*", "// the readers\n{\"kind\": \"iam_group\"}"),
        (1, "no // or /*", "{\"kind\": \"iam_group\" // the readers\n}"),
    ] {
        let errors = errors("a.json", text);
        let is_named =
            errors[0].starts_with(&format!("a.json:{line}: ")) && errors[0].contains(cause);
        assert!(is_named && errors.len() == 1, "{text}: {errors:?}");
    }
    let meant = "# a:\u{a0}b\n{kind: iam_user, name: u, spec: {access: [], tags: {a: 'http://b', c: 'd:\u{a0}e'}}}";
    read_file("a.yaml", meant).unwrap();
}

#[test]
fn a_pasted_txt_value_is_refused_unless_it_is_in_a_list() {
    for (value, cause) in [
        (r#"'"v=spf1 -all"'"#, "has quotes"),
        (r"'v=DMARC1\; p=none'", "octoDNS's escape"),
        ("'v=spf1\u{a0}-all'", "no-break"),
        (r#""v=spf1 -all\n""#, "a newline"),
    ] {
        let record = |values| {
            format!(
                "{{kind: route53_record, name: r, spec: {{zone: a.example, name: a, type: TXT, values: {values}}}}}"
            )
        };
        assert_each_line_has(&errors("a.yaml", record(format!("[{value}]"))), &[cause]);
        let meant = read_file("a.yaml", record(format!("[[{value}]]"))).unwrap();
        assert_eq!(read_file("a.json", meant.to_string()).unwrap(), meant);
    }
}
