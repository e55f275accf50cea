use super::*;

fn set(name: &str, kind: &str, value: &str, more: Value) -> Value {
    let mut set =
        json!({"Name": name, "Type": kind, "TTL": 300, "ResourceRecords": [{"Value": value}]});
    set.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    set
}

fn alias(name: &str, target: &str, zone_id: &str) -> Value {
    let target = json!({"DNSName": target, "HostedZoneId": zone_id, "EvaluateTargetHealth": false});
    json!({"Name": name, "Type": "A", "AliasTarget": target})
}

#[test]
fn a_listing_reads_the_same_as_the_equivalent_resource() {
    let address = |name, routing| set(&format!("{name}.example.org."), "A", "192.0.2.1", routing);
    let sets = json!([
        set("example.org.", "SOA", "ns.example.net. a.example.net. 1 2 3 4 5", json!({})),
        set(r"\052.example.org.", "TXT", r#""\101\303\251" "\"""#, json!({})),
        alias("example.org.", "w.example.org.", "ZOWN"),
        alias("cdn.example.org.", "d1.example.net.", "ZOTHER"),
        address("w", json!({"SetIdentifier": "a", "Weight": 0, "HealthCheckId": "c1"})),
        address("l", json!({"SetIdentifier": "a", "Region": "eu-west-2"})),
        address("g", json!({"SetIdentifier": "a", "GeoLocation": {"CountryCode": "*"}})),
        address("f", json!({"SetIdentifier": "a", "Failover": "PRIMARY"})),
        address("m", json!({"SetIdentifier": "a", "MultiValueAnswer": true})),
    ]);
    let own = own_zone(
        r#"
    - {name: "*", type: TXT, values: [Aé"]}
    - {name: "@", type: A, alias: {name: w}}
    - {name: cdn, type: A, alias: {name: d1.example.net, zone_id: ZOTHER}}
    - {name: w, type: A, values: [192.0.2.1], set_identifier: a, weight: 0, health_check_id: c1}
    - {name: l, type: A, values: [192.0.2.1], set_identifier: a, region: eu-west-2}
    - {name: g, type: A, values: [192.0.2.1], set_identifier: a, geolocation: {country: "*"}}
    - {name: f, type: A, values: [192.0.2.1], set_identifier: a, failover: primary}
    - {name: m, type: A, values: [192.0.2.1], set_identifier: a, multivalue: true}"#,
    );
    for listing in [json!({"ResourceRecordSets": sets, "IsTruncated": false}), sets] {
        assert_eq!(read_file("any.json", format!("{listing:#}")).unwrap(), own);
    }
}

#[test]
fn no_name_is_relative_and_no_ttl_is_assumed() {
    let sets = [
        set("www", "A", "192.0.2.1", json!({})),
        set("example.org", "A", "192.0.2.1", json!({"TTL": null})),
    ];
    let listing = format!("[{},\n{}]", sets[0], sets[1]);
    assert_each_line_has(
        &errors("example.org.json", listing),
        &["outside the zone", "\"TTL\" is missing"],
    );
}

#[test]
fn a_truncated_listing_is_refused() {
    for sign in [r#""IsTruncated": true"#, r#""NextToken": "e30=""#] {
        let listing = format!(r#"{{"ResourceRecordSets": [], {sign}}}"#);
        assert_each_line_has(&errors("example.org.json", listing), &["truncated"]);
    }
}

#[test]
fn an_export_leaves_out_unsupported_record_sets_and_names_them() {
    let sets = [
        set(
            "a.example.org.",
            "A",
            "192.0.2.1",
            json!({"SetIdentifier": "x", "CidrRoutingConfig": {}}),
        ),
        set("b.example.org.", "CNAME", "a..b", json!({})),
        alias("c.example.org.", "gone.example.org.", "ZOWN"),
    ];
    let zone = json!({"kind": "route53_zone", "name": "example.org", "account": "prod"});
    let ExportedZone { zone, left_out } = export_zone(zone, "ZOWN", &sets).unwrap();
    assert_eq!(json!([zone]), own_zone(" [{name: c, type: A, alias: {name: gone}}]"));
    assert!(left_out[0].starts_with("a.example.org. A x: IP-based routing"), "{left_out:?}");
    assert!(left_out[1].starts_with("b.example.org. CNAME: "), "{left_out:?}");
}
