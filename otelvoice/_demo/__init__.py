"""The harness that calls the reference agent, and knows what the agent does not."""
