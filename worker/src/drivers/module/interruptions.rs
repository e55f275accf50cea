//! The updates for which a provider stops or rebuilds a machine, although its plan says "in place".

use tfleet_schemas::Address;
use tfleet_terraform::{PlanDetail, type_and_name};

const INTERRUPTING: [(&str, &[&str]); 3] = [
    (
        "aws_instance",
        &[
            "capacity_reservation_specification",
            "cpu_options",
            "instance_type",
            "user_data",
            "user_data_base64",
        ],
    ),
    (
        "google_compute_instance",
        &[
            "advanced_machine_features",
            "desired_status",
            "enable_display",
            "machine_type",
            "min_cpu_platform",
            "service_account",
            "shielded_instance_config",
        ],
    ),
    (
        "openstack_compute_instance_v2",
        &["flavor_id", "flavor_name", "image_id", "image_name", "power_state"],
    ),
];

/// The attributes for which the update of an object interrupts a machine.
pub(super) fn interrupting(detail: &PlanDetail, address: &Address) -> Vec<&'static str> {
    let (resource_type, _) = type_and_name(address);
    let attributes = INTERRUPTING.iter().filter(|(known, _)| *known == resource_type);
    attributes
        .flat_map(|(_, names)| *names)
        .copied()
        .filter(|it| detail.may_alter(address, it))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn interrupted_by(address: &str, before: Value, after: Value) -> Vec<&'static str> {
        let change = json!({"actions": ["update"], "before": before, "after": after});
        let plan = json!({"resource_changes": [{"address": address, "change": change}]});
        interrupting(
            &PlanDetail::parse(plan.to_string().into()).unwrap(),
            &address.to_owned().into(),
        )
    }

    #[test]
    fn a_new_size_interrupts_a_machine_in_any_cloud_and_module_and_a_new_tag_does_not() {
        for (address, size) in [
            ("aws_instance.a", "instance_type"),
            ("module.m[0].google_compute_instance.a[\"x\"]", "machine_type"),
            ("openstack_compute_instance_v2.a", "flavor_name"),
        ] {
            let before = json!({size: "small", "tags": {"v": "1"}});
            assert_eq!(interrupted_by(address, before.clone(), json!({size: "large"})), [size]);
            assert_eq!(
                interrupted_by(address, before, json!({size: "small", "tags": {}})),
                [""; 0]
            );
        }
    }
}
