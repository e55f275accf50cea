//! Terraform state, its locks, versions and manifests, in S3 or a folder.
