"""What tfleet promises its users, checked on the real binary from outside."""
