# A policy for conftest. docs/control.md says how to configure it, and what the input holds.
package main

import rego.v1

written contains change if {
	some change in input.resource_changes
	some action in change.change.actions
	action in {"create", "update"}
}

deny contains message if {
	input.tfleet.labels.env == "prod"
	some change in written
	change.type == "aws_iam_user_policy_attachment"
	endswith(change.change.after.policy_arn, ":policy/AdministratorAccess")
	message := sprintf("%s: in production, administrators come from a group", [change.address])
}

deny contains message if {
	some change in written
	change.type == "aws_route53_record"
	change.change.after.ttl > 86400
	message := sprintf("%s: a TTL of over a day cannot be taken back in time", [change.address])
}
