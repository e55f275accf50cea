//! Machines on EC2.

use tfleet_schemas::{Account, Address, Addresses, Machine};

use super::{
    Blueprint, Reach, attribute, block, given, ignoring, local_name, number, only, place, size,
    staying_in, text, volumes,
};
use crate::expression::Expression;
use crate::{PROVIDER_SOURCE, PROVIDER_VERSION};

const SIZES: [&str; 3] = ["t3.medium", "t3.large", "t3.small"];
const INGRESS: &str = "aws_vpc_security_group_ingress_rule";

pub(super) fn machines(out: &mut Blueprint, account: &Account, all: &[Machine]) -> Vec<Reach> {
    let settings = vec![
        ("region", text(&account.region)),
        ("allowed_account_ids", only(text(&account.id))),
        ("skip_region_validation", Some(Expression::Bool(true))),
        ("default_tags", block(vec![("tags", Some(Expression::tags(&account.default_tags)))])),
    ];
    out.provider(PROVIDER_SOURCE, PROVIDER_VERSION, settings);
    let group = firewall(out);
    all.iter().map(|it| machine(out, &group, it)).collect()
}

fn firewall(out: &mut Blueprint) -> Address {
    let subnet = out.data("aws_subnet", "first", vec![("id", given(out.spec.subnets.first()))]);
    let arguments = vec![
        ("name", text(format!("{}-cluster", out.name))),
        ("vpc_id", attribute(&subnet, "vpc_id")),
        ("tags", Some(Expression::tags(&out.tags(None)))),
    ];
    let group = out.resource("aws_security_group", "cluster", arguments);

    let rule = |protocol: &str, more: Vec<_>| {
        [
            vec![("security_group_id", attribute(&group, "id")), ("ip_protocol", text(protocol))],
            more,
        ]
        .concat()
    };
    let members = vec![("referenced_security_group_id", attribute(&group, "id"))];
    out.resource(INGRESS, "members", rule("-1", members));
    let anywhere = vec![("cidr_ipv4", text("0.0.0.0/0"))];
    out.resource("aws_vpc_security_group_egress_rule", "anywhere", rule("-1", anywhere));
    for (name, from, ports) in out.openings() {
        let opening = vec![
            (if from.is_ipv6() { "cidr_ipv6" } else { "cidr_ipv4" }, text(&from)),
            ("from_port", number(ports.first)),
            ("to_port", number(ports.last)),
        ];
        out.resource(INGRESS, &name, rule(ports.protocol, opening));
    }
    group
}

fn machine(out: &mut Blueprint, group: &Address, machine: &Machine) -> Reach {
    let (spec, local, yes) = (out.spec, local_name(machine), Some(Expression::Bool(true)));
    let mut tags = out.tags(Some(machine));
    tags.insert("Name".to_owned(), machine.name.clone());
    let tags = ("tags", Some(Expression::tags(&tags)));
    // With an elastic address, EC2 reports a public one whatever was asked for.
    let public =
        (spec.addresses != Addresses::Floating).then(|| spec.addresses == Addresses::Public);
    // A stopped machine has no public address, which the provider takes for a reason to replace it.
    let stays_public =
        public == Some(true) && out.applied.is_none_or(|it| it.addresses == Addresses::Public);
    let lifecycle = match stays_public {
        true => ignoring(&["associate_public_ip_address", "subnet_id"]),
        false => staying_in("subnet_id"),
    };
    let root = |size| block(vec![("volume_size", number(size)), ("encrypted", yes.clone())]);

    let arguments = vec![
        ("ami", given(spec.image.as_ref())),
        ("instance_type", size(machine, SIZES)),
        ("subnet_id", given(place(&spec.subnets, machine))),
        ("vpc_security_group_ids", only(attribute(group, "id"))),
        ("associate_public_ip_address", public.map(Expression::Bool)),
        ("key_name", given(spec.key.as_ref())),
        ("iam_instance_profile", given(machine.pool.identity.as_ref())),
        ("user_data", given(spec.user_data.as_ref())),
        ("root_block_device", machine.pool.root_volume.and_then(root)),
        tags.clone(),
        lifecycle,
    ];
    let instance = out.resource("aws_instance", &local, arguments);

    for ((suffix, size), letter) in volumes(machine).into_iter().zip('f'..) {
        let name = format!("{local}-{suffix}");
        let arguments = vec![
            ("availability_zone", attribute(&instance, "availability_zone")),
            ("size", number(size)),
            ("type", text("gp3")),
            ("encrypted", yes.clone()),
            tags.clone(),
        ];
        let volume = out.resource("aws_ebs_volume", &name, arguments);
        let arguments = vec![
            ("device_name", text(format!("/dev/sd{letter}"))),
            ("instance_id", attribute(&instance, "id")),
            ("volume_id", attribute(&volume, "id")),
            // EC2 never detaches a volume that is mounted.
            ("stop_instance_before_detaching", yes.clone()),
        ];
        out.resource("aws_volume_attachment", &name, arguments);
    }

    let private = Expression::Attribute(instance.clone(), "private_ip");
    let address = match spec.addresses {
        Addresses::Private => private.clone(),
        Addresses::Public => Expression::Attribute(instance, "public_ip"),
        Addresses::Floating => {
            let arguments =
                vec![("domain", text("vpc")), ("instance", attribute(&instance, "id")), tags];
            Expression::Attribute(out.resource("aws_eip", &local, arguments), "public_ip")
        }
    };
    Reach { address, private }
}
