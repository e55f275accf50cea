kind: iam_user
name: robin
spec:
  access:
    - accounts: {}
      groups: [readers]
