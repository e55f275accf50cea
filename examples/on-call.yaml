# Access that ends by itself: nobody has to send an event or approve the deletion.
# The dates are far off only so that this example keeps working.
kind: iam_group
name: responders
account: prod
spec:
  managed_policies: [job-function/SystemAdministrator]
---
kind: iam_user
name: on-call-engineer
spec:
  tags: {team: on-call}
  access:
    # The user stays, and loses just this group when the shift ends.
    - account: prod
      managed_policies: [job-function/ViewOnlyAccess]
      groups: [{name: responders, expires: 2099-01-08T09:00:00+01:00}]
---
kind: iam_user
name: external-auditor
spec:
  tags: {team: on-call}
  access:
    # The whole user goes from this account, at 00:00 UTC on that day.
    - account: staging
      expires: 2099-02-01
      managed_policies: [SecurityAudit]
