from otelvoice._support.errors import UserError


class CallFailed(UserError):
    """The call could not be made, or could not go on."""


class NotListening(CallFailed):
    """Nothing took the connection, as when the agent is still starting."""
