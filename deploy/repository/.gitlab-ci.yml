# Needs the project's variables TFLEET_API_URL, TFLEET_DOWNLOAD and TFLEET_SHA256, and GITLAB_TOKEN to
# comment with: a masked access token of the project, with the scope `api` and the role Developer.
workflow:
  auto_cancel:
    on_new_commit: none    # Each merge needs its own job.

tfleet:
  image: alpine:3.22
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  timeout: 45 minutes
  variables:
    GIT_DEPTH: "0"
  id_tokens:
    TFLEET_API_TOKEN:
      aud: $TFLEET_API_URL
  script:
    - apk add --no-cache git
    - wget -q -O /tmp/tfleet.tar.gz "$TFLEET_DOWNLOAD"
    - echo "$TFLEET_SHA256  /tmp/tfleet.tar.gz" | sha256sum -c
    - tar -xzf /tmp/tfleet.tar.gz -C /usr/local/bin tfleet
    # Plan the merge, and not the branch alone.
    - |
      if [ -n "$CI_MERGE_REQUEST_IID" ]; then
        git fetch origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
        git -c user.name=tfleet -c user.email=tfleet@localhost merge --no-edit FETCH_HEAD
      fi
    - tfleet ci --sync infra fleet/
