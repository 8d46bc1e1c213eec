"""The self-test: faults planted in the running torch, which a campaign has to find."""
