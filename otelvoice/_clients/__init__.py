"""Clients of model servers, for the reference agent and for load tests."""
