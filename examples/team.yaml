kind: iam_group
name: readers
account: prod
spec:
  managed_policies: [ReadOnlyAccess]
---
# A user has no account of its own: it is created in each account under `access`.
kind: iam_user
name: deploy-bot
spec:
  tags: {team: platform}
  access:
    - account: prod
      groups: [readers]
      policies:
        - name: rotate-own-keys
          document:
            Version: 2012-10-17
            Statement:
              - Effect: Allow
                Action: [iam:CreateAccessKey, iam:DeleteAccessKey, iam:ListAccessKeys]
                # This is IAM's variable, and reaches AWS as written.
                Resource: arn:aws:iam::*:user/${aws:username}
    - account: staging
      managed_policies: [PowerUserAccess]
    - account: dev
      managed_policies: [PowerUserAccess]
---
kind: iam_user
name: audit-bot
spec:
  tags: {team: security}
  access:
    - account: prod
      groups: [readers]
    - account: staging
      managed_policies: [SecurityAudit]
