"""From a failing case to a small, confirmed report."""
