kind: iam_group
name: readers
accounts: {}    # every account
spec:
  managed_policies: [ReadOnlyAccess]
