"""Drawing cases. Each step runs on real tensors as it is drawn, so programs are valid."""
