"""Numbers as people read them."""


def milliseconds(value: float | None) -> str:
    if value is None:
        return "-"
    if abs(value) < 0.05:
        return "0"
    return f"{value:.1f}" if abs(value) < 9.95 else f"{value:,.0f}"


def signed(value: float | None) -> str:
    return ("+" if value and value >= 0.05 else "") + milliseconds(value)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
