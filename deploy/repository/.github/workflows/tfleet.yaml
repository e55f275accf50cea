# Needs the repository's variables TFLEET_API_URL, TFLEET_DOWNLOAD and TFLEET_SHA256, and no secret.
name: tfleet

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  id-token: write
  pull-requests: write
  statuses: write

# Each merge has a group of its own, since a group keeps only its newest waiting job.
concurrency:
  group: tfleet-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  tfleet:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Install tfleet
        working-directory: ${{ runner.temp }}
        env:
          DOWNLOAD: ${{ vars.TFLEET_DOWNLOAD }}
          SHA256: ${{ vars.TFLEET_SHA256 }}
        run: |
          curl --fail --silent --show-error --location --output tfleet.tar.gz "$DOWNLOAD"
          echo "$SHA256  tfleet.tar.gz" | sha256sum --check
          tar --extract --file tfleet.tar.gz tfleet
          pwd >>"$GITHUB_PATH"
      - run: tfleet ci --sync infra fleet/
        env:
          GITHUB_TOKEN: ${{ github.token }}
          TFLEET_API_URL: ${{ vars.TFLEET_API_URL }}
