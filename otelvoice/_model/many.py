"""Lets the rules that are written for one turn work out many turns at once."""


class Many:
    """One value of each of many turns, in the place of a number or a text.

    It does arithmetic and comparisons as a number does, so only a function that looks at a value's
    type needs to know of it. Each method's result is `Many` too, and its type says what it stands
    for. `analysis/_turns/lockstep.py` has the kinds that there are.
    """

    __slots__ = ()

    def as_number(self) -> float:
        raise NotImplementedError

    def as_string(self) -> str:
        raise NotImplementedError

    def to_ms(self) -> float:
        raise NotImplementedError
