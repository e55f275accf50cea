# Needs the repository's variables TFLEET_API_URL, TFLEET_DOWNLOAD and TFLEET_SHA256, and the secrets
# TFLEET_PLAN_TOKEN and TFLEET_APPLY_TOKEN. On Forgejo, set `enable-openid-connect: true` in their place.
name: tfleet

on:
  pull_request:
  push:
    branches: [main]

jobs:
  tfleet:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - name: Plan the merge, and not the branch alone
        if: github.event_name == 'pull_request'
        run: git -c user.name=tfleet -c user.email=tfleet@localhost merge --no-edit origin/main
      - name: Install tfleet
        env:
          DOWNLOAD: ${{ vars.TFLEET_DOWNLOAD }}
          SHA256: ${{ vars.TFLEET_SHA256 }}
        run: |
          cd "$(mktemp --directory)"
          curl --fail --silent --show-error --location --output tfleet.tar.gz "$DOWNLOAD"
          echo "$SHA256  tfleet.tar.gz" | sha256sum --check
          tar --extract --file tfleet.tar.gz tfleet
          pwd >>"$GITHUB_PATH"
      - run: tfleet ci --sync infra fleet/
        env:
          GITEA_TOKEN: ${{ github.token }}
          TFLEET_API_URL: ${{ vars.TFLEET_API_URL }}
          TFLEET_API_TOKEN: ${{ github.event_name == 'push' && secrets.TFLEET_APPLY_TOKEN || secrets.TFLEET_PLAN_TOKEN }}
