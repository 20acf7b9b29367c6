"""Places whole calls to an agent, and judges each by what the agent did."""
